# A New York Times comment's stance on a given topic. Most neutral pairs join a comment to an unrelated topic. This copy
# has no training split, so the development split trains.
include: _base.yaml
task: zsc_vast
version: 1
data_set:
  citation: Allaway and McKeown 2020, Zero-Shot Stance Detection
  licence: none stated
  tags: [social media, politics, stance]
  group: stance
  source:
    format: csv
    splits:
      dev:
        path: files/vast/vast_dev.csv
        url: https://raw.githubusercontent.com/qifen37/MCLDA/413f04cda86d8e80610a5b8e90d9800a833e6a9b/data/VAST/vast_dev.csv
        sha256: 5d92459aeee06bcf4f1232300a8086544528b468aae94d8eebdc60a384cd9fe1
      test:
        path: files/vast/vast_test.csv
        url: https://raw.githubusercontent.com/qifen37/MCLDA/413f04cda86d8e80610a5b8e90d9800a833e6a9b/data/VAST/vast_test.csv
        sha256: 89403dd871c8fc55500eed38071dc24bed7509a7b177b3145fe756c18751a120
  evaluation: [test]
  training: [dev]
  text: "Topic: {Target}\nComment: {Tweet}"
  label_column: Stance
  renamed:
    "0": against
    "1": in favour
    "2": neither
  labels:
    against:
      questions:
        - Is the commenter against the topic?
        - Does the comment criticize the thing named as its topic?
      statements: The commenter is against the topic.
    in favour:
      questions:
        - Is the commenter in favor of the topic?
        - Does the comment argue for the thing named as its topic?
      statements: The commenter is in favor of the topic.
    neither:
      questions:
        - Does the comment take no side on the topic?
        - Is the comment unrelated to the given topic?
      statements: The comment takes no side on the topic or is unrelated to it.
  training_templates:
    against:
      - Does the writer oppose {Target}?
    in favour:
      - Does the writer support {Target}?
    neither:
      - Does the comment take no position on {Target}?
