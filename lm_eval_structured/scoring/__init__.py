"""The scorer protocol, and the algorithms that run on any scorer.

A *scorer* computes log-probabilities on a *token tree*, a trie with one token for each node. A *step* is one call of
`Scorer.submit`. A *decoder* is the search algorithm that builds each step's queries, and not a model. A *chain* is a
list of nodes in which each is the parent of the next. A *pinned* prefix or node stays allocated between sequences.
"""
