# The sentiment of a tweet to an airline.
include: _base.yaml
task: zsc_airline_sentiment
version: 1
zsc:
  size: &size 1000
data_set:
  extends: zsc/_airline.yaml
  tags: [social media, good-or-bad]
  reserved: *size
  label_column: airline_sentiment
  labels:
    negative:
      questions:
        - Is this passenger complaining?
        - Is the customer unhappy with the airline?
        - Does the tweet describe a bad travel experience?
      statements: The customer is unhappy with the airline.
    neutral:
      questions:
        - Is this a neutral question or remark to the airline?
        - Does the writer address the airline with neither praise nor complaint?
      statements: The customer asks a neutral question or makes a neutral remark.
    positive:
      questions:
        - Is the customer praising the airline?
        - Does this tweet express thanks or satisfaction?
        - Did the passenger have a good experience?
      statements: The customer is pleased with the airline.
