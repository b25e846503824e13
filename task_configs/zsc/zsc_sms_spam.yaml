# Spam among text messages. The source has one split.
include: _base.yaml
task: zsc_sms_spam
version: 1
zsc:
  size: &size 1000
data_set:
  citation: Almeida et al. 2011, Contributions to the Study of SMS Spam Filtering
  licence: CC BY 4.0
  tags: [message, spam]
  group: spam
  source:
    hub: ucirvine/sms_spam
    config: plain_text
    revision: main
    splits: [train]
  evaluation: [train]
  training: [train]
  reserved: *size
  text: "{sms}"
  renamed:
    ham: personal
  labels:
    personal:
      questions:
        - Is this an ordinary personal message?
        - Was this text written by someone who knows the recipient?
      statements: This is a personal message from a friend or relative.
    spam:
      questions:
        - Is this message spam?
        - Is the text an unsolicited advertisement or a scam?
        - Is the sender pushing a prize, an offer or a paid service?
      statements: This message is spam that advertises a prize, an offer or a service.
