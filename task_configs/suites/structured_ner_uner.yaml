# Universal NER: named entities in 18 corpora. Sources and terms: docs/suites.md
group: structured_ner_uner
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  corpus:
    format: columns
    word_column: 1
    tag_column: 2
    comments: true
    span_types: [PER, ORG, LOC]
    dropped_types: [OTH]  # only Croatian and Serbian have it
    training_split: dev
member_overrides:
  de_pud: &pud
    parallel_corpus: pud
    corpus: {alignment: sent_id}
  en_pud: *pud
  pt_pud: *pud
  ru_pud: *pud
  sv_pud: *pud
  zh_pud:
    parallel_corpus: pud
    # This file's IDs do not identify the PUD sentences. Its sentences are in the order of UD_Chinese-PUD.
    corpus: {alignment: [[0, 375], [750, 875], [375, 750], [875, 1000]]}
  zh_gsd: {parallel_corpus: zh_gsd}
  zh_gsdsimp: {parallel_corpus: zh_gsd}  # the same sentences, in simplified characters
