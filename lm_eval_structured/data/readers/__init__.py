"""Parsers for file formats."""
