include: ../tagging/_base.yaml
task: structured_demo_pos
version: 2
corpus:
  format: columns
  tag_column: 1
  labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
  splits:
    train: {built_in: demo/train.txt}
    test: {built_in: demo/test.txt}
