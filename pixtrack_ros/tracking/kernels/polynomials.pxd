from libc.math cimport hypot
