# Hate speech against immigrants or women (SemEval-2019).
include: _base.yaml
task: zsc_tweet_hate
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, abuse]
  group: abuse
  source:
    config: hate
  renamed:
    non-hate: not hateful
    hate: hateful
  labels:
    not hateful:
      questions:
        - Is this tweet free of hate speech?
        - Does the writer refrain from attacking women and immigrants?
      statements: This tweet is respectful or neutral towards immigrants and women.
    hateful:
      questions:
        - Is this tweet hate speech?
        - Does the writer show hatred of immigrants or women?
        - Does the tweet demean people for their sex or their origin?
      statements: This tweet expresses hatred of immigrants or women.
