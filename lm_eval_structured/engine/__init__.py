"""Log-probabilities of token trees on a transformers model. This package is independent of any task.

`scoring/__init__.py` defines scorer, token tree, step and chain. A *backend* implements the ops for one device type.
The *fused decoder* runs a known architecture on those ops, instead of the *upstream* (transformers) forward pass.
"""
