# Whether a sentence is acceptable English.
include: _base.yaml
task: zsc_cola
version: 1
data_set:
  citation: Warstadt et al. 2018, Neural Network Acceptability Judgments
  licence: those of the original corpus
  tags: [grammar]
  group: acceptability
  source:
    hub: nyu-mll/glue
    config: cola
    revision: main
    splits: [train, validation]
  evaluation: [validation]
  training: [train]
  text: "{sentence}"
  labels:
    unacceptable:
      questions:
        - Is this sentence ungrammatical?
        - Would a native speaker find something wrong with this wording?
      statements: This sentence is ungrammatical.
    acceptable:
      questions:
        - Is this sentence grammatically correct?
        - Does this read as well-formed English?
      statements: This sentence is grammatically correct.
