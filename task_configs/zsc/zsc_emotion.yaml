# Yin et al.'s emotion dataset: tweets, reports of events, fairy tales and other sentences.
include: _base.yaml
task: zsc_emotion
version: 1
data_set:
  citation: Yin et al. 2019, Benchmarking Zero-shot Text Classification
  licence: none stated
  tags: [emotion]
  group: emotions
  source:
    format: delimited
    columns: [label, text]
    splits:
      train:
        path: files/yin_emotion/train.txt
        url: https://raw.githubusercontent.com/xiatingyu/FastClass/fecb2787cdd1b122e29fe93ae93027ea4214948f/data/emotion/train.txt
        sha256: 85dd717dfc815b5c860f20e86386ccc75e57e4b444bcc9b29816fdab35fe03e9
      test:
        path: files/yin_emotion/test.txt
        url: https://raw.githubusercontent.com/xiatingyu/FastClass/fecb2787cdd1b122e29fe93ae93027ea4214948f/data/emotion/test.txt
        sha256: 3294903a0114cb243ed1d6c049d7464588c86b87ada2890fe79db14ab5b45e8f
  evaluation: [test]
  training: [train]
  none_label: no emotion
  renamed:
    "0": sadness
    "1": surprise
    "2": disgust
    "3": love
    "4": guilt
    "5": anger
    "6": shame
    "7": fear
    "8": joy
    "9": no emotion
  labels:
    sadness:
      questions:
        - Does this text express sadness?
        - Is someone feeling unhappy or grieving?
      statements: This text expresses sadness.
    surprise:
      questions:
        - Does the text convey surprise?
        - Is someone astonished by something unexpected?
      statements: This text expresses surprise.
    disgust:
      questions:
        - Is disgust the feeling here?
        - Does someone find something revolting?
      statements: This text expresses disgust.
    love:
      questions:
        - Does this text express love?
        - Is someone showing affection or fondness?
      statements: This text expresses love.
    guilt:
      questions:
        - Does the writer feel guilty?
        - Is someone remorseful about having done wrong?
      statements: This text expresses guilt.
    anger:
      questions:
        - Is there anger in this text?
        - Is someone furious or irritated?
      statements: This text expresses anger.
    shame:
      questions:
        - Does the writer feel ashamed?
        - Does the text describe an embarrassing or humiliating moment?
      statements: This text expresses shame.
    fear:
      questions:
        - Does this text convey fear?
        - Is someone scared or worried?
      statements: This text expresses fear.
    joy:
      questions:
        - Is joy the emotion of this text?
        - Is someone feeling happy?
      statements: This text expresses joy.
