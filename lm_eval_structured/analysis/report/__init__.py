"""The HTML report: a self-contained page, with its figures and tables as separate files."""
