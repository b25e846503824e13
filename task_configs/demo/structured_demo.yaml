# A small model-written and model-labelled sample, to try an installation. Its scores are not for publishing.
group: structured_demo
task: [structured_demo_pos, structured_demo_chunk, structured_demo_ner]
aggregate_metric_list:
  - {metric: score, weight_by_size: false}
metadata:
  version: 2
