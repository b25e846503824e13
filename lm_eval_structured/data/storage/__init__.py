"""Location, download and verification of data files."""
