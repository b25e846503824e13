# The sentiment of a whole film review.
include: _base.yaml
task: zsc_imdb
version: 1
data_set:
  citation: Maas et al. 2011, Learning Word Vectors for Sentiment Analysis
  licence: unknown
  tags: [review, good-or-bad]
  group: reviews
  source:
    hub: stanfordnlp/imdb
    config: plain_text
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  renamed:
    neg: negative
    pos: positive
  labels:
    negative:
      questions:
        - Does the reviewer think that the movie is bad?
        - Would this viewer tell others to skip the film?
        - Is the overall verdict unfavorable?
      statements: The reviewer thinks that the movie is bad.
    positive:
      questions:
        - Does this viewer like the movie?
        - Would the writer recommend the film?
        - Is the review favorable on the whole?
      statements: The reviewer thinks that the movie is good.
