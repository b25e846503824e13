# A tweet's stance on the feminist movement (SemEval-2016).
include: _base.yaml
task: zsc_tweet_stance_feminist
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, politics, stance]
  group: stance
  source:
    config: stance_feminist
  renamed:
    none: neither
    favor: in favour
  labels:
    neither:
      name: no stance on feminism
      questions:
        - Is this tweet neither for nor against feminism?
        - Does the writer keep their opinion of feminists to themselves?
      statements: The writer expresses no opinion on feminism.
    against:
      name: against feminism
      questions:
        - Does the writer oppose feminism?
        - Does this tweet mock or attack feminists?
        - Is the author hostile to the women's movement?
      statements: The writer opposes feminism.
    in favour:
      name: in favour of feminism
      questions:
        - Does this tweet support the feminist movement?
        - Is the writer standing up for women's rights?
        - Does the author object to sexism against women?
      statements: The writer supports feminism and women's rights.
