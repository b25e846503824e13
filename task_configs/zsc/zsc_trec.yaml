# The type of answer that a question asks for.
include: _base.yaml
task: zsc_trec
version: 1
zsc:
  size: &size 1000
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: coarse_label
  renamed:
    ABBR: abbreviation
    ENTY: entity
    DESC: description
    HUM: human
    LOC: location
    NUM: number
  labels:
    abbreviation:
      questions:
        - Is this question about an abbreviation?
        - Does the asker want to know what some letters stand for, or how a name is shortened?
      statements: This question asks about an abbreviation.
    entity:
      questions:
        - Does the question ask for a thing, such as an animal, a food, a product or a work of art?
        - Would the answer name an object or other thing, rather than a person, place or number?
      statements: This question asks for the name of a thing, such as an animal, a food or a product.
    description:
      questions:
        - Does this question ask for a definition or an explanation?
        - Would a good answer describe what something is, or how or why it happens?
      statements: This question asks for a definition or an explanation.
    human:
      questions:
        - Is the question asking about a person or a group of people?
        - Would the answer identify someone?
        - Does the asker want to know who?
      statements: This question asks about a person or a group of people.
    location:
      questions:
        - Does this question ask for a place?
        - Is the answer a location?
        - Does the asker want to know where something is?
      statements: This question asks for a place.
    number:
      questions:
        - Is the answer to this question a number?
        - Does the question ask for a quantity, a date or a measurement?
        - Is a numeric value being requested?
      statements: This question asks for a number or a date.
