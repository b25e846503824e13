"""The Python API for tagging and classifying your own data.

This file imports nothing, so that the CLI can import `api.base` quickly. `lm_eval_structured` exports the classes.
"""
