from libc.math cimport sqrt

from pixtrack_ros.tracking.kernels.edges cimport refine_edges, search_edges
from pixtrack_ros.tracking.kernels.float_math cimport fabsf, sqrtf
from pixtrack_ros.tracking.kernels.sampling cimport BlurredImage
from pixtrack_ros.tracking.kernels.solver cimport (
    accumulate_system,
    compute_residuals,
    marginalize_and_scale,
    solve_system,
)
from pixtrack_ros.tracking.kernels.warps cimport fill_polynomial
