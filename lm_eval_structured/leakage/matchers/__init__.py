"""Matchers for labels and sentences in text blocks."""
