"""Device-specific implementations of attention and other ops."""
