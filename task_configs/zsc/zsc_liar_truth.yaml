# PolitiFact's verdict on a statement.
include: _base.yaml
task: zsc_liar_truth
version: 1
data_set:
  extends: zsc/_liar.yaml
  tags: [politics, truth]
  label_column: verdict
  renamed:
    pants-fire: pants on fire
    barely-true: barely true
    half-true: half true
    mostly-true: mostly true
  labels:
    pants on fire:
      questions:
        - Is this claim a ridiculous lie?
        - Would a fact-checker call this statement absurdly false?
      statements: This claim is a ridiculous lie.
    "false":
      questions:
        - Is this statement false?
        - Would a fact-checker find the claim simply inaccurate?
      statements: This claim is false.
    barely true:
      questions:
        - Is this claim mostly false?
        - Does the statement hold only a grain of truth?
      statements: This claim is mostly false.
    half true:
      questions:
        - Is this statement only half true?
        - Is the claim partly accurate, but missing important context?
      statements: This claim is half true.
    mostly true:
      questions:
        - Is this claim mostly true?
        - Is the statement accurate apart from a small clarification?
      statements: This claim is mostly true.
    "true":
      questions:
        - Is this statement entirely true?
        - Would a fact-checker confirm the claim as it stands?
      statements: This claim is entirely true.
