from pixtrack_ros.tracking.kernels.float_math cimport fabsf
from pixtrack_ros.tracking.kernels.sampling cimport BlurredImage
