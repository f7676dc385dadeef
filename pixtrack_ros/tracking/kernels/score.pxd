from pixtrack_ros.tracking.kernels.float_math cimport sqrtf
