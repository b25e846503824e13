# The benchmark of Yin, Hay and Roth. `score` is the unweighted mean of topic `acc` and the two `weighted_f1`.
group: zsc_yin
task: [zsc_yin_topic, zsc_yin_emotion, zsc_yin_situation]
aggregate_metric_list:
  - {metric: score, weight_by_size: false}
metadata:
  version: 1
