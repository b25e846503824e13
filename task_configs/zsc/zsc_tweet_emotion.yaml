# The main emotion of a tweet (SemEval-2018).
include: _base.yaml
task: zsc_tweet_emotion
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, emotion]
  group: emotions
  source:
    config: emotion
  labels:
    anger:
      questions:
        - Is the writer of this tweet angry?
        - Does the tweet express irritation or outrage?
        - Is this person annoyed with someone or something?
      statements: This tweet expresses anger.
    joy:
      questions:
        - Does this tweet express joy?
        - Is the author happy or amused?
        - Does the writer seem to be in a cheerful mood?
      statements: This tweet expresses joy.
    optimism:
      questions:
        - Is the writer optimistic?
        - Does this tweet offer hope or encouragement?
        - Does the author believe that things will turn out well?
      statements: This tweet expresses optimism.
    sadness:
      questions:
        - Is this a sad tweet?
        - Does the writer feel down or depressed?
        - Is the author expressing sorrow or disappointment?
      statements: This tweet expresses sadness.
