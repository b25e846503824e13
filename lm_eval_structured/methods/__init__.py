"""The tagging and classification methods, independent of the model backend."""
