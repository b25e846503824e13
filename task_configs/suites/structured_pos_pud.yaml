# Parallel Universal Dependencies: part-of-speech tags in 21 languages. Sources and terms: docs/suites.md
group: structured_pos_pud
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  parallel_corpus: pud
  corpus:
    format: conllu
    tag_column: 3
    labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
    alignment: sent_id
