"""Tagging corpora."""
