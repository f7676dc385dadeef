from pixtrack_ros.tracking.kernels.float_math cimport fabsf, sqrtf
from pixtrack_ros.tracking.kernels.sampling cimport BlurredImage

# edges.py annotates `image` as `object`, since repeating its type crashes Cython 0.29.
cdef bint search_edges(
    BlurredImage image, double* polynomial, float[:, ::1] rays, float[:, ::1] profiles,
    float[:, ::1] edges,
) except -1
cdef bint refine_edges(
    BlurredImage image, double* polynomial, float[:, ::1] rays, float[:, ::1] values,
    float[:, ::1] edges,
) except -1
