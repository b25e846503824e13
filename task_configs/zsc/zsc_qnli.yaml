# Whether a Wikipedia sentence answers a question.
include: _base.yaml
task: zsc_qnli
version: 1
data_set:
  citation: Rajpurkar et al. 2016, SQuAD
  licence: those of the original corpus
  tags: [sentence pair, inference]
  group: inference
  source:
    hub: nyu-mll/glue
    config: qnli
    revision: main
    splits: [train, validation]
  evaluation: [validation]
  training: [train]
  text: "Query: {question}\nSentence: {sentence}"
  renamed:
    entailment: answered
    not_entailment: unanswered
  labels:
    answered:
      questions:
        - Does the sentence contain the answer to the query?
        - Could the query be answered from this sentence alone?
      statements: The sentence contains the answer to the query.
    unanswered:
      questions:
        - Does the sentence fail to answer the query?
        - Is the information that the query asks for missing from the sentence?
      statements: The sentence does not contain the answer to the query.
