"""Dataset storage, file readers, and loaders for tagging and classification data.

Terms:

- A *description* is a Yes/No question that defines a classification label.
- A *similarity group* is a set of related classification datasets, which meta-tuning holds out together.
- A *pinned* file has a fixed URL and SHA-256 checksum.
- *Span tags*, such as `B-PER`, mark multi-word spans. *Plain* tags, such as `NOUN`, label each word independently.
- The *data directory* holds downloaded files. It is the *offline directory* in offline mode, and otherwise the cache
  (see `get_offline_directory` in `storage/files.py`).
"""
