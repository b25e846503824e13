# A small model-written and model-labelled sample, to try an installation. Its scores are not for publishing.
include: ../zsc/_base.yaml
task: zsc_demo
version: 1
data_set:
  citation: model-written and model-labelled for this project
  licence: MIT
  tags: [demo, topic]
  group: demo
  source:
    format: csv
    splits:
      train: {built_in: demo/zsc_train.csv}
      test: {built_in: demo/zsc_test.csv}
  evaluation: [test]
  training: [train]
  labels:
    cooking:
      questions:
        - Is this text about cooking?
        - Does the sentence describe preparing food?
      statements: This text is about cooking.
    sports:
      questions:
        - Is this text about sports?
        - Does the sentence describe a match or a race?
      statements: This text is about sports.
    weather:
      questions:
        - Is this text about the weather?
        - Does the sentence describe rain, wind, sunshine or the temperature outside?
      statements: This text is about the weather.
    computers:
      questions:
        - Is this text about computers?
        - Does the sentence describe software or hardware?
      statements: This text is about computers.
