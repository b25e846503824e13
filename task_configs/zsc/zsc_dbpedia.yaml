# What a Wikipedia abstract describes.
include: _base.yaml
task: zsc_dbpedia
version: 1
data_set:
  citation: Zhang et al. 2015, Character-level Convolutional Networks for Text Classification
  licence: CC BY-SA 3.0
  tags: [article, topic]
  group: article_topics
  source:
    hub: fancyzhx/dbpedia_14
    config: dbpedia_14
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  text: "{content}"
  renamed:
    Company: company
    EducationalInstitution: educational institution
    Artist: artist
    Athlete: athlete
    OfficeHolder: office holder
    MeanOfTransportation: means of transport
    Building: building
    NaturalPlace: natural place
    Village: village
    Animal: animal
    Plant: plant
    Album: album
    Film: film
    WrittenWork: written work
  labels:
    company:
      questions:
        - Is this article about a company?
        - Does the text describe a business?
      statements: This article describes a company.
    educational institution:
      questions:
        - Is the subject a school, college or university?
        - Does this describe a place where students are taught?
      statements: This article describes a school, college or university.
    artist:
      questions:
        - Is this about an artist?
        - Does the text describe a musician, writer, painter or entertainer?
      statements: This article describes an artist, such as a musician, writer or painter.
    athlete:
      questions:
        - Is the subject of this article an athlete?
        - Does the passage describe someone who competes in a sport?
      statements: This article describes an athlete.
    office holder:
      questions:
        - Is this about a politician or a public official?
        - Has the person described held public office?
      statements: This article describes a politician or a public official.
    means of transport:
      questions:
        - Does the article describe a means of transportation?
        - Is the subject a ship, an aircraft, a car or a train?
      statements: This article describes a vehicle, such as a ship, aircraft, car or train.
    building:
      questions:
        - Is this entry about a building?
        - Does the text describe a house, a church or another built structure?
      statements: This article describes a building.
    natural place:
      questions:
        - Is the subject a natural feature of the landscape?
        - Does this describe a river, a lake or a mountain?
      statements: This article describes a natural place, such as a river, lake or mountain.
    village:
      questions:
        - Is this article about a village?
        - Does the passage describe a small settlement?
      statements: This article describes a village.
    animal:
      questions:
        - Does the text describe a kind of animal?
        - Is the subject a creature such as an insect, a fish, a bird or a mammal?
      statements: This article describes a kind of animal.
    plant:
      questions:
        - Is this entry about a plant?
        - Would a botanist study what is described here?
      statements: This article describes a kind of plant.
    album:
      questions:
        - Is the subject a music album?
        - Does the text describe a record released by a singer or a band?
      statements: This article describes a music album.
    film:
      questions:
        - Is this article about a film?
        - Does the passage describe a movie?
      statements: This article describes a film.
    written work:
      questions:
        - Is the subject a written work?
        - Does this describe a book, a journal or a newspaper?
      statements: This article describes a written work, such as a book, journal or newspaper.
