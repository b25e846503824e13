# The gold labels' likelihood on 200 sentences and one run of the paper's three tasks: docs/training.md
group: structured_quick
task: [structured_pos_quick, structured_chunk_quick, structured_ner_quick]
aggregate_metric_list:
  - {metric: label_nll, weight_by_size: false}
metadata:
  version: 1
