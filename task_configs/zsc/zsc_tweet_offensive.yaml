# Offensive language in tweets (SemEval-2019).
include: _base.yaml
task: zsc_tweet_offensive
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, abuse]
  group: abuse
  source:
    config: offensive
  renamed:
    non-offensive: inoffensive
  labels:
    inoffensive:
      questions:
        - Is the language of this tweet civil?
        - Is the tweet free of insults and swearing?
      statements: The language of this tweet is civil.
    offensive:
      questions:
        - Is this tweet offensive?
        - Does the post contain an insult, a threat or profanity?
        - Is the writer being rude or abusive?
      statements: This tweet contains insults, threats or profanity.
