# Model-written definitions of the entity types of NCBI Disease and BC5CDR.
default_label_descriptions:
  Chemical: the name or abbreviation of a drug or other chemical
  Disease: the name or abbreviation of a disease, disorder, syndrome or symptom
