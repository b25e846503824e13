include: ../tagging/_base.yaml
task: structured_demo_chunk
version: 2
corpus:
  format: columns
  tag_column: 2
  span_types: [ADJP, ADVP, CONJP, INTJ, LST, NP, PP, PRT, SBAR, UCP, VP]
  splits:
    train: {built_in: demo/train.txt}
    test: {built_in: demo/test.txt}
