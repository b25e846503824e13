# How a hypothesis relates to a premise.
include: _base.yaml
task: zsc_mnli
version: 1
data_set:
  citation: Williams et al. 2018, A Broad-Coverage Challenge Corpus for Sentence Understanding through Inference
  licence: those of the original corpus
  tags: [sentence pair, inference]
  group: inference
  source:
    hub: nyu-mll/glue
    config: mnli
    revision: main
    splits: [train, validation_matched]
  evaluation: [validation_matched]
  training: [train]
  text: "Premise: {premise}\nHypothesis: {hypothesis}"
  labels:
    entailment:
      questions:
        - Does the hypothesis follow from the premise?
        - If the premise is true, must the hypothesis be true as well?
      statements: The hypothesis follows from the premise.
    neutral:
      questions:
        - Does the premise leave open whether the hypothesis is true?
        - Does the hypothesis add something that the premise neither confirms nor rules out?
      statements: The premise neither confirms nor rules out the hypothesis.
    contradiction:
      questions:
        - Does the hypothesis contradict the premise?
        - Is it impossible for both statements to be true?
      statements: The hypothesis contradicts the premise.
