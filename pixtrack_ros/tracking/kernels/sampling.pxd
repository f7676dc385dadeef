from libc.math cimport exp

from pixtrack_ros.tracking.kernels.warps cimport fill_polynomial

cdef class BlurredImage:
    cdef float[:, ::1] values
    cdef readonly int left, top, stride
    cdef readonly bint is_cubic
    cdef public float barrel
    cdef bint localize_warp(self, object warp, double* polynomial) except -1
    cdef bint fill_points(self, object warp, float[:, ::1] points, float* values) except -1
    cdef bint fill_profiles(
        self, double* polynomial, float[:, ::1] rays, float[::1] centers, float spacing,
        float[:, ::1] profiles,
    ) except -1
