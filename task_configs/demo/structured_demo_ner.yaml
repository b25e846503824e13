include: ../tagging/_base.yaml
task: structured_demo_ner
version: 2
corpus:
  format: columns
  tag_column: 3
  span_types: [PER, ORG, LOC, MISC]
  splits:
    train: {built_in: demo/train.txt}
    test: {built_in: demo/test.txt}
