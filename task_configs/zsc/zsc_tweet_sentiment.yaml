# The sentiment of a tweet (SemEval-2017).
include: _base.yaml
task: zsc_tweet_sentiment
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, good-or-bad]
  group: tweet_opinions
  source:
    config: sentiment
  labels:
    negative:
      questions:
        - Is the sentiment of this tweet negative?
        - Is the writer unhappy about something?
        - Does the tweet criticize or complain?
      statements: This tweet expresses a negative sentiment.
    neutral:
      questions:
        - Is this tweet neutral in tone?
        - Does the writer pass on information without praise or blame?
      statements: This tweet is neutral in tone.
    positive:
      questions:
        - Does this tweet have a positive tone?
        - Is the author pleased or excited?
        - Does the writer speak well of someone or something?
      statements: This tweet expresses a positive sentiment.
