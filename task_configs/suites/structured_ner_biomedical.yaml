# Diseases and chemicals in PubMed abstracts. Sources and terms: docs/suites.md
group: structured_ner_biomedical
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml, _biomedical_descriptions.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  corpus:
    format: columns
    word_column: 0
    tag_column: 1
    comments: false
    training_split: dev
member_overrides:
  bc5cdr:
    corpus:
      span_types: [Chemical, Disease]
  ncbi_disease:
    corpus:
      span_types: [Disease]
