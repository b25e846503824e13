"""Discovery and parsing of results files and sample logs."""
