# Whether two news sentences are paraphrases.
include: _base.yaml
task: zsc_mrpc
version: 1
data_set:
  citation: Dolan and Brockett 2005, Automatically Constructing a Corpus of Sentential Paraphrases
  licence: those of the original corpus
  tags: [sentence pair, paraphrase]
  group: paraphrases
  source:
    hub: nyu-mll/glue
    config: mrpc
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  text: "First sentence: {sentence1}\nSecond sentence: {sentence2}"
  renamed:
    not_equivalent: different
  labels:
    different:
      questions:
        - Do these sentences differ in meaning?
        - Does one sentence report something important that the other does not?
      statements: The two sentences differ in meaning.
    equivalent:
      questions:
        - Do the two sentences mean the same?
        - Is the second sentence a paraphrase of the first?
      statements: The two sentences mean the same thing.
