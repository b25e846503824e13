# Model-written definitions of CrossNER's entity types. Each domain uses those of its own types.
default_label_descriptions:
  academicjournal: the name of a scientific journal
  album: the title of a music album
  algorithm: an algorithm, model or method of artificial intelligence
  astronomicalobject: the name of a planet, moon, asteroid, star or galaxy
  award: the name of a prize or honor
  band: the name of a music group
  book: the title of a book
  chemicalcompound: the name of a chemical compound
  chemicalelement: the name of a chemical element
  conference: the name of a research conference or journal
  country: the name of a country
  discipline: a branch of science
  election: the name of an election, with its year
  enzyme: the name of an enzyme
  event: the name of a war, festival, competition or other event
  field: a field of research
  literarygenre: a genre or form of literature
  location: the name of a city, region or venue, but not of a country
  magazine: the name of a magazine or newspaper
  metrics: a measure that evaluates a model
  misc: a name that has no other type
  musicalartist: the name of a singer, musician or composer
  musicalinstrument: a musical instrument
  musicgenre: a genre of music
  organisation: the name of an organization that has no more specific type
  person: the name of a person who has no more specific type
  poem: the title of a poem
  politicalparty: the name of a political party
  politician: the name of a politician
  product: the name of a software product, system or device
  programlang: the name of a programming language
  protein: the name of a protein that is not an enzyme
  researcher: the name of a researcher
  scientist: the name of a scientist
  song: the title of a song
  task: a problem that artificial intelligence solves, such as speech recognition
  theory: the name of a scientific theory or law
  university: the name of a university
  writer: the name of an author or poet
