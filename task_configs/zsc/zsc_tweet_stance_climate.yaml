# A tweet's stance on the claim that climate change is a real concern (SemEval-2016).
include: _base.yaml
task: zsc_tweet_stance_climate
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, politics, stance]
  group: stance
  source:
    config: stance_climate
  renamed:
    none: neither
    favor: in favour
  labels:
    neither:
      name: no stance on climate change
      questions:
        - Does the tweet take no position on climate change?
        - Is the writer's view of global warming impossible to tell?
      statements: The writer expresses no opinion on climate change.
    against:
      name: skeptical of climate change
      questions:
        - Does the writer deny that climate change is a real problem?
        - Is this tweet skeptical of global warming?
        - Does the author think that fears about the climate are overblown?
      statements: The writer denies that climate change is a real problem.
    in favour:
      name: concerned about climate change
      questions:
        - Is the writer concerned about climate change?
        - Does this tweet treat global warming as a real threat?
        - Would the author support action to protect the climate?
      statements: The writer is concerned about climate change.
