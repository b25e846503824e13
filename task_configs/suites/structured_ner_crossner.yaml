# CrossNER: named entities in five domains of English Wikipedia. Sources and terms: docs/suites.md
group: structured_ner_crossner
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml, _crossner_descriptions.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  corpus:
    format: columns
    word_column: 0
    tag_column: 1
    comments: false
member_overrides:
  ai:
    corpus:
      span_types: [algorithm, conference, country, field, location, metrics, misc, organisation, person, product,
        programlang, researcher, task, university]
  literature:
    corpus:
      span_types: [award, book, country, event, literarygenre, location, magazine, misc, organisation, person, poem,
        writer]
  music:
    corpus:
      span_types: [album, award, band, country, event, location, misc, musicalartist, musicalinstrument, musicgenre,
        organisation, person, song]
  politics:
    corpus:
      span_types: [country, election, event, location, misc, organisation, person, politicalparty, politician]
  science:
    corpus:
      span_types: [academicjournal, astronomicalobject, award, chemicalcompound, chemicalelement, country, discipline,
        enzyme, event, location, misc, organisation, person, protein, scientist, theory, university]
