# UD Vietnamese VTB r2.10, universal part-of-speech tags. Sources and terms: docs/data.md
include: _base.yaml
task: structured_pos_vi_vtb
version: 2
structured:
  split: dev
corpus:
  treebank: UD_Vietnamese-VTB
  format: conllu
  tag_column: 3
  labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
  splits:
    train:
      path: files/ud/vi_vtb/vi_vtb-ud-train.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Vietnamese-VTB/1822fa6332b3909db6b2f6f772035191cc2f708d/vi_vtb-ud-train.conllu
      sha256: 91f68ce021e3efb077b941a6003a7f9c61e0a9bfc0ef0a5452ab08387db0dc9e
    dev:
      path: files/ud/vi_vtb/vi_vtb-ud-dev.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Vietnamese-VTB/1822fa6332b3909db6b2f6f772035191cc2f708d/vi_vtb-ud-dev.conllu
      sha256: 00eba1edf095a46de61a823d6688f217ba7146f1358b82f3cf3a4bd7d6f0704e
    test:
      path: files/ud/vi_vtb/vi_vtb-ud-test.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Vietnamese-VTB/1822fa6332b3909db6b2f6f772035191cc2f708d/vi_vtb-ud-test.conllu
      sha256: b08df1cac9f1707ca0e6b079b36f51937a62ea4e25112e6cdc11b31b68583ba3
