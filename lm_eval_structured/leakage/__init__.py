"""Search of pretraining data for a tagging task's labels and sentences. This package does not import torch.

Terms:

- A *target* is an evaluation sentence to search for.
- A *source* is a file or a split of a Hub dataset. Its *units* are its lines or rows.
- A source is divided into *shards*, which are read in parallel. A shard is read in *chunks*, and each chunk is parsed
  into one *block*, the input of the matchers.
- A *CoNLL-style line* has a label in a field other than the first, as does the same field of an adjacent line.
"""
