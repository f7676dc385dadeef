from libc.math cimport cos, exp, sin, sqrt
from pixtrack_ros.tracking.kernels.solver cimport invert_system, solve_system
