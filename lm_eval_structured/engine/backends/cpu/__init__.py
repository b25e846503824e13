"""The x86 CPU backend and its kernels. Their results equal the reference backend's, up to rounding."""
