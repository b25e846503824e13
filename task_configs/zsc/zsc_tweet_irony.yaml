# Irony in tweets (SemEval-2018).
include: _base.yaml
task: zsc_tweet_irony
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, irony]
  group: irony
  source:
    config: irony
  renamed:
    non_irony: literal
    irony: ironic
  labels:
    literal:
      questions:
        - Is this tweet meant literally?
        - Is the writer being sincere?
      statements: This tweet is sincere and meant literally.
    ironic:
      questions:
        - Is this tweet ironic?
        - Is the author being sarcastic?
        - Does the writer mean the opposite of what the words say?
      statements: This tweet is ironic or sarcastic.
