"""Scorers that run a transformers model."""
