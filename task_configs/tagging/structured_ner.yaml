# CoNLL-2003 English named entities. Sources and terms: docs/data.md
include: _base.yaml
task: structured_ner
version: 1
structured:
  split: validation
default_label_descriptions:  # model-written
  PER: the name of a person
  ORG: the name of a company, team, party, agency or other organization
  LOC: the name of a country, city, region or other location
  MISC: another name, such as a nationality, language, event or title of a work
corpus:
  format: columns
  tag_column: 3
  span_types: [PER, ORG, LOC, MISC]
  splits:
    train:
      path: files/conll2003/bio/train.txt
      url: https://raw.githubusercontent.com/kamalkraj/BERT-NER/e5be564156f194f1becb0d82aeaf6e762d9eb9ed/data/train.txt
      sha256: 213953b5522fb7924802d883e50f027b2c6ffb5d4d0e63368ed82909f9b60423
    validation:
      path: files/conll2003/bio/valid.txt
      url: https://raw.githubusercontent.com/kamalkraj/BERT-NER/e5be564156f194f1becb0d82aeaf6e762d9eb9ed/data/valid.txt
      sha256: c02eb19809eafb83998326a0481942eb37d96f31826ae387cfe8773699969f5b
    test:
      path: files/conll2003/bio/test.txt
      url: https://raw.githubusercontent.com/kamalkraj/BERT-NER/e5be564156f194f1becb0d82aeaf6e762d9eb9ed/data/test.txt
      sha256: dc4ac7f3d6d01a6bec59261814561da3b287b6b493b97d1f69c580b52ec1831b
  paper_lists:
    validation:
      demonstrations:
        path: files/paper_indices/ner-dev-prompt-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/ner-dev-prompt-indices.txt
        sha256: 398bdfea1c7a81cd3bce0434fe88c15cf99ffdcd7337c06d47c7dd0c77beb5f3
      evaluated:
        path: files/paper_indices/ner-dev-eval-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/ner-dev-eval-indices.txt
        sha256: 2fa25faea770e259734bed94c8c75eadeab0fbe12e1a588b87efa2eb9e8c6f8f
    test:
      demonstrations:
        path: files/paper_indices/ner-test-prompt-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/ner-test-prompt-indices.txt
        sha256: 398bdfea1c7a81cd3bce0434fe88c15cf99ffdcd7337c06d47c7dd0c77beb5f3
      evaluated:
        path: files/paper_indices/ner-test-eval-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/ner-test-eval-indices.txt
        sha256: 3e54bf9a9f1301cea3aaf109f1c8d457d1cd1689656691698dbe2226f4d47314
