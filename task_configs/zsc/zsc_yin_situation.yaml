# Yin et al.'s situation task, on the full test split.
include: _base.yaml
task: zsc_yin_situation
version: 1
zsc:
  size: all
data_set:
  extends: zsc/zsc_situation.yaml
  main_metric: weighted_f1
