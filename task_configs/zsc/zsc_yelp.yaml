# The star rating of a Yelp review.
include: _base.yaml
task: zsc_yelp
version: 1
data_set:
  citation: Zhang et al. 2015, Character-level Convolutional Networks for Text Classification
  licence: Yelp's data set agreement
  tags: [review, good-or-bad]
  group: reviews
  source:
    hub: Yelp/yelp_review_full
    config: yelp_review_full
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  renamed:
    2 star: 2 stars
  labels:
    1 star:
      questions:
        - Is this a one-star review?
        - Did the customer have a terrible experience?
      statements: The customer had a terrible experience.
    2 stars:
      questions:
        - Would the reviewer give two stars out of five?
        - Was the customer somewhat disappointed, without being furious?
      statements: The customer was somewhat disappointed.
    3 stars:
      questions:
        - Does this read like a three-star review?
        - Did the writer find the place just okay?
      statements: The customer found the place average.
    4 stars:
      questions:
        - Is four stars out of five the likely rating?
        - Did the customer like the place, with small reservations?
      statements: The customer had a good experience, with minor reservations.
    5 stars:
      questions:
        - Did the reviewer award the full five stars?
        - Is the customer thrilled with everything?
      statements: The customer had an outstanding experience.
