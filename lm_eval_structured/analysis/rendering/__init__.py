"""Figures, tables and the output directory."""
