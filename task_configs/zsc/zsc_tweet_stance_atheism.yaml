# A tweet's stance on atheism (SemEval-2016).
include: _base.yaml
task: zsc_tweet_stance_atheism
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, politics, stance]
  group: stance
  source:
    config: stance_atheism
  renamed:
    none: neither
    favor: in favour
  labels:
    neither:
      name: no stance on atheism
      questions:
        - Is this tweet neutral on religion and atheism?
        - Does the writer leave open whether they believe in God?
      statements: The writer expresses no opinion on religion.
    against:
      name: against atheism
      questions:
        - Would the writer reject atheism?
        - Does this tweet express faith in God?
        - Is the author a religious believer?
      statements: The writer believes in God.
    in favour:
      name: in favour of atheism
      questions:
        - Does this tweet support atheism?
        - Is the writer critical of religion?
        - Does the author doubt that there is a God?
      statements: The writer rejects religion.
