# TREC questions that ask for a thing. The catch-all label and the five rarest are dropped.
include: _base.yaml
task: zsc_trec_entity
version: 1
zsc:
  size: &size 750
data_set:
  extends: zsc/_trec.yaml
  reserved: *size
  label_column: fine_label
  dropped: others
  renamed:
    ENTY:animal: animal
    ENTY:body: body part
    ENTY:color: colour
    ENTY:cremat: creative work
    ENTY:dismed: disease or medicine
    ENTY:event: event
    ENTY:food: food
    ENTY:lang: language
    ENTY:plant: plant
    ENTY:product: product
    ENTY:sport: sport
    ENTY:substance: substance
    ENTY:techmeth: technique
    ENTY:termeq: equivalent term
    ENTY:veh: vehicle
    ENTY:word: word
  labels:
    animal:
      questions:
        - Is the answer to this question an animal?
        - Does the asker want to know which creature or breed is meant?
      statements: This question asks for an animal.
    body part:
      questions:
        - Does the question ask for a part of the body?
        - Would the answer name an organ, a bone or a muscle?
      statements: This question asks for a part of the body.
    colour:
      questions:
        - Is this question asking for a color?
        - Could the answer be something like red, green or blue?
      statements: This question asks for a color.
    creative work:
      questions:
        - Does the question ask for a book, film, song or other creative work?
        - Is the answer the title of something written, composed or broadcast?
      statements: This question asks for a book, film, song or other creative work.
    disease or medicine:
      questions:
        - Is the question about a disease or a medicine?
        - Would the answer be an illness, a phobia or a drug?
      statements: This question asks for a disease or a medicine.
    event:
      questions:
        - Does this question ask for an event?
        - Is the answer a war, a festival or some other occurrence?
      statements: This question asks for an event, such as a war or a festival.
    food:
      questions:
        - Is the answer a food or a drink?
        - Does the asker want the name of something to eat or drink?
      statements: This question asks for a food or a drink.
    language:
      questions:
        - Does the question ask for a language?
        - Is the asker wondering which tongue is spoken or written?
      statements: This question asks for a language.
    plant:
      questions:
        - Is the answer to this question a plant?
        - Does the question ask for a tree, a flower or a crop?
      statements: This question asks for a plant.
    product:
      questions:
        - Does the question ask for a commercial product?
        - Would a brand name answer this?
      statements: This question asks for a commercial product or a brand.
    sport:
      questions:
        - Is the answer a sport or a game?
        - Does the asker want to know what is being played?
      statements: This question asks for a sport or a game.
    substance:
      questions:
        - Does this question ask for a material or a chemical element?
        - Is the asker after the substance that something is made of?
      statements: This question asks for a material or a chemical element.
    technique:
      questions:
        - Is the question asking for a technique or a method?
        - Would the answer name a way of doing something?
      statements: This question asks for a technique or a method.
    equivalent term:
      questions:
        - Does the question ask for another name for something?
        - Is the asker looking for a term or a translation with the same meaning?
      statements: This question asks for another name for something.
    vehicle:
      questions:
        - Is the answer a vehicle?
        - Does the question ask for a ship, a car, a plane or a spacecraft?
      statements: This question asks for a vehicle, such as a ship, car or plane.
    word:
      questions:
        - Does the question ask for a word with some special property?
        - Is the asker interested in the words themselves, such as a plural or the longest word?
      statements: This question asks for a word with a special property.
