cdef extern from "math.h":  # Cython 0.29 declares only the double-precision functions.
    float fabsf(float x)
    float sqrtf(float x)
