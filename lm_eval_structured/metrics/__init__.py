"""Metrics, bootstrap resampling and significance tests."""
