# UD French Sequoia r2.10, universal part-of-speech tags. Sources and terms: docs/data.md
include: _base.yaml
task: structured_pos_fr_sequoia
version: 2
structured:
  split: dev
corpus:
  treebank: UD_French-Sequoia
  format: conllu
  tag_column: 3
  labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
  splits:
    train:
      path: files/ud/fr_sequoia/fr_sequoia-ud-train.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_French-Sequoia/b74a6a1132d187cf980932ef4c55c5dcd511b9cb/fr_sequoia-ud-train.conllu
      sha256: 39f1ea61b7a343afa3299570037bce0059ca83dcf72fd26b29f69d982626ba01
    dev:
      path: files/ud/fr_sequoia/fr_sequoia-ud-dev.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_French-Sequoia/b74a6a1132d187cf980932ef4c55c5dcd511b9cb/fr_sequoia-ud-dev.conllu
      sha256: 5338648e6315606cd190bb57cd1670bde2d177dfdd00d41cdd3dbf1ca536a96a
    test:
      path: files/ud/fr_sequoia/fr_sequoia-ud-test.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_French-Sequoia/b74a6a1132d187cf980932ef4c55c5dcd511b9cb/fr_sequoia-ud-test.conllu
      sha256: b8fb7ab4fb6c56102829e73781c507719000e4511c98b00b4c41a269a74171b4
