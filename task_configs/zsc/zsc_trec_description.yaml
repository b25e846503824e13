# TREC questions that ask for a description.
include: _base.yaml
task: zsc_trec_description
version: 1
zsc:
  size: &size 650
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    DESC:def: definition
    DESC:desc: description
    DESC:manner: manner
    DESC:reason: reason
  labels:
    definition:
      questions:
        - Does the question ask for a definition?
        - Is the asker trying to learn what a term means?
      statements: This question asks what a term means.
    description:
      questions:
        - Does the question ask for facts about something, such as its origin, history or features?
        - Would the answer be an account of something, rather than a definition, a method or a reason?
      statements: This question asks about the origin, history or features of something.
    manner:
      questions:
        - Is this a question about how something is done?
        - Would the answer lay out a procedure or a process?
      statements: This question asks how something is done.
    reason:
      questions:
        - Does the question ask why?
        - Is the asker looking for a cause or a purpose?
      statements: This question asks why something happens.
