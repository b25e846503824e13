"""The CUDA backend: Triton kernels around cuBLAS."""
