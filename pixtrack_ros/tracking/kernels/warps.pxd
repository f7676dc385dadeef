from libc.math cimport atan2, ceil, cos, fabs, floor, sin, sqrt

cdef bint fill_polynomial(
    object warp, double origin_x, double origin_y, double stride, double* polynomial
) except -1
