"""Adapters from lm_eval's model classes to prompt formatters, scorers and generation.

A *backend* is an lm_eval `LM` class, such as `hf` or `vllm`. The *packed scorer* (`engine.scorers.packed`) runs many
sequences in one forward batch, without padding and with a prefix cache.
"""
