# Yin et al.'s emotion task, on the full test split.
include: _base.yaml
task: zsc_yin_emotion
version: 1
zsc:
  size: all
data_set:
  extends: zsc/zsc_emotion.yaml
  main_metric: weighted_f1
