# SIB-200: the topic of a sentence, in 205 languages and scripts. The descriptions are English and model-written.
# Sources and terms: docs/suites.md
group: zsc_sib200
metadata:
  version: 1
member_config:
  include: [../zsc/_base.yaml]
  version: 1
  parallel_corpus: sib200
  data_set:
    citation: Adelani et al. 2024, SIB-200
    licence: Apache-2.0 for the repository; the texts are from FLORES-200
    tags: [multilingual, topic]
    group: sib200
    main_metric: acc
    source:
      format: tsv
    evaluation: [test]
    training: [dev]
    label_column: category
    labels:
      science/technology:
        name: science and technology
        questions: Is this text about science or technology?
        statements: This text is about science or technology.
      travel:
        questions: Is this text about travel or tourism?
        statements: This text is about travel or tourism.
      politics:
        questions: Is this text about politics or government?
        statements: This text is about politics or government.
      sports:
        questions: Is this text about sports?
        statements: This text is about sports.
      health:
        questions: Is this text about health or medicine?
        statements: This text is about health or medicine.
      entertainment:
        questions: Is this text about entertainment, such as music, film or television?
        statements: This text is about entertainment, such as music, film or television.
      geography:
        questions: Is this text about geography?
        statements: This text is about geography.
