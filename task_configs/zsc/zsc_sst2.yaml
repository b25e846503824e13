# The sentiment of a sentence from a film review.
include: _base.yaml
task: zsc_sst2
version: 1
data_set:
  citation: Socher et al. 2013, Recursive Deep Models for Semantic Compositionality
  licence: those of the original corpus
  tags: [review, good-or-bad]
  group: reviews
  source:
    hub: nyu-mll/glue
    config: sst2
    revision: main
    splits: [train, validation]
  evaluation: [validation]
  training: [train]
  text: "{sentence}"
  labels:
    negative:
      questions:
        - Is this a negative review?
        - Did the critic dislike the movie?
        - Does the sentence find fault with the film?
      statements: The reviewer thinks that the movie is bad.
    positive:
      questions:
        - Is this a positive review?
        - Did the reviewer enjoy the film?
        - Does the writer think that the movie is good?
      statements: The reviewer thinks that the movie is good.
