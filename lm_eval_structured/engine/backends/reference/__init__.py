"""The reference backend: eager PyTorch ops, for any device."""
