# Sentences from film reviews (subjective) and from plot summaries (objective). The source has no label names.
include: _base.yaml
task: zsc_subj
version: 1
data_set:
  citation: Pang and Lee 2004, A Sentimental Education
  licence: unknown
  tags: [review, subjectivity]
  group: reviews
  source:
    hub: SetFit/subj
    config: default
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  renamed:
    "0": objective
    "1": subjective
  labels:
    objective:
      questions:
        - Is this sentence objective?
        - Does the sentence recount a plot without judging the film?
      statements: This sentence describes the plot of a story.
    subjective:
      questions:
        - Is this sentence subjective?
        - Is the writer giving a personal opinion?
        - Does the sentence pass judgment on a movie?
      statements: This sentence gives a personal opinion of a film.
