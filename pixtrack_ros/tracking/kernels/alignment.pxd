from pixtrack_ros.tracking.kernels.edges cimport search_edges
from pixtrack_ros.tracking.kernels.float_math cimport fabsf
from pixtrack_ros.tracking.kernels.sampling cimport BlurredImage
from pixtrack_ros.tracking.kernels.solver cimport accumulate_system, compute_residuals, solve_system
