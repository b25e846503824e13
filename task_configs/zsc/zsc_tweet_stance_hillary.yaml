# A tweet's stance on Hillary Clinton (SemEval-2016).
include: _base.yaml
task: zsc_tweet_stance_hillary
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, politics, stance]
  group: stance
  source:
    config: stance_hillary
  renamed:
    none: neither
    favor: in favour
  labels:
    neither:
      name: no stance on Hillary Clinton
      questions:
        - Does this tweet show no opinion of Hillary Clinton?
        - Is the writer neutral towards Hillary Clinton?
      statements: The writer expresses no opinion of Hillary Clinton.
    against:
      name: against Hillary Clinton
      questions:
        - Is the writer opposed to Hillary Clinton?
        - Does this tweet criticize Hillary Clinton?
        - Would the author hate to see Clinton as president?
      statements: The writer opposes Hillary Clinton.
    in favour:
      name: in favour of Hillary Clinton
      questions:
        - Is the author a supporter of Hillary Clinton?
        - Does the tweet speak well of Hillary Clinton?
        - Would this person vote for Clinton?
      statements: The writer supports Hillary Clinton.
