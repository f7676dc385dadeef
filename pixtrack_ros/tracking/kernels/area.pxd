from libc.math cimport sqrt

from pixtrack_ros.tracking.kernels.sampling cimport BlurredImage
from pixtrack_ros.tracking.kernels.solver cimport marginalize_and_scale, solve_system
