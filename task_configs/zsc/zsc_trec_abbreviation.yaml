# TREC questions about abbreviations.
include: _base.yaml
task: zsc_trec_abbreviation
version: 1
zsc:
  size: &size 75
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    ABBR:abb: short form
    ABBR:exp: full form
  labels:
    short form:
      questions:
        - Does the question ask how to abbreviate something?
        - Is the answer a short form or an acronym?
      statements: This question asks how to abbreviate something.
    full form:
      questions:
        - Does the question ask what an abbreviation stands for?
        - Is the asker looking for the full words behind some initials?
      statements: This question asks what an abbreviation stands for.
