# Yin et al.'s topic task, on the Hub's test split of Yahoo! Answers: the authors' own is not available.
include: _base.yaml
task: zsc_yin_topic
version: 1
zsc:
  size: all
data_set:
  extends: zsc/zsc_yahoo.yaml
  main_metric: acc
