"""CPU kernels that numba compiles."""
