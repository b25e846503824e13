# TREC questions about people.
include: _base.yaml
task: zsc_trec_human
version: 1
zsc:
  size: &size 700
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    HUM:gr: group
    HUM:ind: individual
    HUM:title: title
    HUM:desc: description
  labels:
    group:
      questions:
        - Does the question ask for a group or an organization?
        - Is the answer a company, a team, a band or a people?
      statements: This question asks for an organization, a team or another group of people.
    individual:
      questions:
        - Is the answer the name of one person?
        - Does the asker want to know which individual did something?
      statements: This question asks for the name of a person.
    title:
      questions:
        - Does the question ask for someone's job or title?
        - Would the answer be a profession or a position?
      statements: This question asks for someone's job or title.
    description:
      questions:
        - Does the question name a person and ask who they are?
        - Would a short biography answer this?
      statements: This question asks for a description of a named person.
