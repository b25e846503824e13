# MasakhaNER 2.0: named entities in 20 African languages. Non-commercial. Sources and terms: docs/suites.md
group: structured_ner_masakha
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
    span_types: [PER, ORG, LOC, DATE]
    training_split: dev
