# Whether two Quora questions are duplicates.
include: _base.yaml
task: zsc_qqp
version: 1
data_set:
  citation: Iyer et al. 2017, First Quora Dataset Release
  licence: those of the original corpus
  tags: [sentence pair, paraphrase]
  group: paraphrases
  source:
    hub: nyu-mll/glue
    config: qqp
    revision: main
    splits: [train, validation]
  evaluation: [validation]
  training: [train]
  text: "First question: {question1}\nSecond question: {question2}"
  renamed:
    not_duplicate: different
  labels:
    different:
      questions:
        - Do the two questions ask different things?
        - Would each of these questions need its own answer?
      statements: The two questions ask different things.
    duplicate:
      questions:
        - Are the two questions asking the same thing?
        - Is the second question a duplicate of the first?
      statements: The two questions ask the same thing.
