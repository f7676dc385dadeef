from libc.math cimport M_PI, cos, sin

from pixtrack_ros.tracking.kernels.float_math cimport fabsf, sqrtf
