"""Structured prompting: prompts, demonstrations, the label search and generation. Does not import torch.

The method is that of Blevins et al. (arXiv 2211.07830). A prompt has few-shot examples, called *demonstrations*, and
then the sentence to tag:

    Context: The dog barks
    Tagged: The_DET dog_NOUN barks_VERB

A *run* evaluates all sentences with one list of demonstrations. A *segment* is a sentence, or a part of one that
exceeds `max_length`. A prompt's *boundary text* is its last words whose tokens can change when a word is appended; it
is usually empty. `scoring.protocol.ScoringMode` defines INCREMENTAL, PER_CONTEXT and PER_CONTINUATION.
"""
