# TREC questions that ask for a number. The catch-all label and the six rarest are dropped.
include: _base.yaml
task: zsc_trec_number
version: 1
zsc:
  size: &size 500
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    NUM:count: count
    NUM:date: date
    NUM:dist: distance
    NUM:money: money
    NUM:period: duration
    NUM:perc: percentage
  labels:
    count:
      questions:
        - Does the question ask how many of something there are?
        - Is the answer found by counting?
      statements: This question asks how many of something there are.
    date:
      questions:
        - Is the answer a date or a year?
        - Does the asker want to know when something happened?
      statements: This question asks for a date or a year.
    distance:
      questions:
        - Does the question ask for a distance, a height or a length?
        - Would the answer be given in miles, feet or meters?
      statements: This question asks for a distance, a height or a length.
    money:
      questions:
        - Is the answer an amount of money?
        - Does the question ask what something costs or what someone earns?
      statements: This question asks for an amount of money.
    duration:
      questions:
        - Does the question ask how long something lasts or how old it is?
        - Is the answer a span of time?
      statements: This question asks for a length of time or an age.
    percentage:
      questions:
        - Is the question asking for a percentage?
        - Would the answer be a fraction, a share or the odds of something?
      statements: This question asks for a percentage or a probability.
