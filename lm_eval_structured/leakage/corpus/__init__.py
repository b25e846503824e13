"""Discovery and reading of corpus shards."""
