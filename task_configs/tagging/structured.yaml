# The paper's three tasks. `score` is the unweighted mean of POS `acc` and the two `f1`.
group: structured
task: [structured_pos, structured_chunk, structured_ner]
aggregate_metric_list:
  - {metric: score, weight_by_size: false}
metadata:
  version: 1
