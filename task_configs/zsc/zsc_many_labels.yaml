# The datasets with many labels. `auc` is their unweighted mean, and `auc_unseen` the mean of those that the model was
# not meta-tuned on. Sources and terms: docs/datasets.md
group: zsc_many_labels
task: [zsc_banking77, zsc_clinc150, zsc_go_emotions]
aggregate_metric_list:
  - {metric: auc, weight_by_size: false}
  - {metric: auc_unseen, weight_by_size: false}
metadata:
  version: 1
