# Base config of the TREC datasets. Both splits are pooled, since the 500 test questions hold too few of the rare labels.
data_set:
  citation: Li and Roth 2002, Learning Question Classifiers
  licence: unknown
  tags: [question, answer type]
  group: answer_types
  source:
    hub: CogComp/trec
    config: default
    revision: refs/convert/parquet
    splits: [train, test]
  evaluation: [train, test]
  training: [train, test]
