# A tweet's stance on legal abortion (SemEval-2016).
include: _base.yaml
task: zsc_tweet_stance_abortion
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, politics, stance]
  group: stance
  source:
    config: stance_abortion
  renamed:
    none: neither
    favor: in favour
  labels:
    neither:
      name: no stance on abortion
      questions:
        - Does this tweet avoid taking a side on abortion?
        - Is it unclear what the writer thinks of abortion?
      statements: The writer expresses no opinion on abortion.
    against:
      name: against legal abortion
      questions:
        - Is the writer against legal abortion?
        - Does this tweet take a pro-life position?
        - Does the author think that ending a pregnancy is wrong?
      statements: The writer opposes abortion.
    in favour:
      name: in favour of legal abortion
      questions:
        - Does the writer support the right to an abortion?
        - Is this a pro-choice tweet?
        - Would the author want abortion to be legal?
      statements: The writer supports the right to an abortion.
