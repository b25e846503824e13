# Base config of the TweetEval datasets.
data_set:
  citation: Barbieri et al. 2020, TweetEval
  licence: unknown
  source:
    hub: cardiffnlp/tweet_eval
    revision: main
    splits: [train, validation, test]
  evaluation: [test]
  training: [train]
