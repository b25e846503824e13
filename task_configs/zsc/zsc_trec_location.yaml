# TREC questions that ask for a place.
include: _base.yaml
task: zsc_trec_location
version: 1
zsc:
  size: &size 550
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    LOC:city: city
    LOC:country: country
    LOC:mount: mountain
    LOC:state: state
    LOC:other: other place
  labels:
    city:
      questions:
        - Is the answer to this question a city?
        - Does the asker want the name of a town or a capital?
      statements: This question asks for a city.
    country:
      questions:
        - Does the question ask for a country?
        - Would the name of a nation answer this?
      statements: This question asks for a country.
    mountain:
      questions:
        - Is this question about a mountain?
        - Does the asker want to know about a peak or a mountain range?
      statements: This question asks for a mountain.
    state:
      questions:
        - Does the question ask for a state or a province?
        - Could the answer be one of the fifty US states?
      statements: This question asks for a state or a province.
    other place:
      questions:
        - Does the question ask for a place other than a city, country, state or mountain?
        - Might the answer be a river, a building, a website or some general whereabouts?
      statements: This question asks for a place such as a river, a building or a website.
