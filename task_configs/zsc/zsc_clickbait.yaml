# Headlines from clickbait sites and from news sites. The source has one file a label.
include: _base.yaml
task: zsc_clickbait
version: 1
zsc:
  size: &size 1000
data_set:
  citation: Chakraborty et al. 2016, Stop Clickbait
  licence: MIT for the repository; citation required; the headlines are third-party text
  tags: [headline, clickbait]
  group: clickbait
  source:
    format: delimited
    columns: [text]
    splits:
      headlines:
        clickbait:
          path: files/clickbait/clickbait_data.gz
          url: https://raw.githubusercontent.com/bhargaviparanjape/clickbait/203d979a81545ae6160ff45ffdac83e74469c97a/dataset/clickbait_data.gz
          sha256: a174ae2a377908ae58a514416c01a19c882de27fa6b1500da3774114e332a546
        news:
          path: files/clickbait/non_clickbait_data.gz
          url: https://raw.githubusercontent.com/bhargaviparanjape/clickbait/203d979a81545ae6160ff45ffdac83e74469c97a/dataset/non_clickbait_data.gz
          sha256: 4baa2a3cf6b28a48b765e4f763b5d5f03535caae1c70a26f680d39b0ca782a05
  evaluation: [headlines]
  training: [headlines]
  reserved: *size
  label_column: file
  labels:
    clickbait:
      questions:
        - Is this headline clickbait?
        - Does the title tease readers to make them click?
        - Does this sound like a quiz or a list from a viral website?
      statements: This headline is clickbait that teases the reader.
    news:
      questions:
        - Is this a straight news headline?
        - Does the title soberly state what happened?
      statements: This headline reports a news event.
