"""Runs the recurrent layers of hybrid models on a packed batch: convolutions, state space models and delta rules."""
