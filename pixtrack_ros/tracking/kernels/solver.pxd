from libc.math cimport hypot, sqrt

cdef bint accumulate_system(
    float[:, ::1] design, float[::1] weights, float[::1] weighted, double[:, ::1] system
) except -1
cdef bint compute_residuals(float[:, ::1] design, double[::1] update, float[::1] residuals) except -1
cpdef bint solve_system(double[:, ::1] system, double[:, ::1] ridge, double[::1] solution) except -1
cdef bint invert_system(
    double[:, ::1] system, double[:, ::1] ridge, double[:, ::1] inverse
) except -1
cdef object marginalize_and_scale(
    double[:, ::1] system, double[:, ::1] block_gradients, double min_variance, double unit
)
