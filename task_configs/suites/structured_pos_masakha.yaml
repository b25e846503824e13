# MasakhaPOS: part-of-speech tags in 20 African languages. Non-commercial. Sources and terms: docs/suites.md
group: structured_pos_masakha
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  corpus:
    format: columns
    word_column: 0
    tag_column: 1
    comments: false
    labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
