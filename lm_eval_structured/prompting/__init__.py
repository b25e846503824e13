"""Tokenization and prompt formatting."""
