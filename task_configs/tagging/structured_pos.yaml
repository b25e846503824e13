# UD English GUM r2.10, universal part-of-speech tags. Sources and terms: docs/data.md
include: _base.yaml
task: structured_pos
version: 1
treebank_version: 2  # the version with the option `treebank`
structured:
  split: dev
corpus:
  treebank: UD_English-GUM
  takes_other_treebanks: true
  format: conllu
  tag_column: 3
  labels: [ADJ, ADV, INTJ, NOUN, PROPN, VERB, ADP, AUX, CCONJ, DET, NUM, PART, PRON, SCONJ, PUNCT, SYM, X]
  splits:
    train:
      path: files/ud/en_gum/en_gum-ud-train.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-GUM/e2de7646482c88ab8fea5d1d177e890dbfd6bbff/en_gum-ud-train.conllu
      sha256: 5f2f26c2a9e9eceda594abdf54230dc792062ca7a006b6e6cb2b6b21bbc19a6c
    dev:
      path: files/ud/en_gum/en_gum-ud-dev.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-GUM/e2de7646482c88ab8fea5d1d177e890dbfd6bbff/en_gum-ud-dev.conllu
      sha256: 1a8b4f27393328ace065fe063f57e3e4cd16b9ec18c6987775df4467120eca7d
    test:
      path: files/ud/en_gum/en_gum-ud-test.conllu
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-GUM/e2de7646482c88ab8fea5d1d177e890dbfd6bbff/en_gum-ud-test.conllu
      sha256: 52b8b8d28aba1b0026bbe7574dd77d3676a5793558c982570a58ad2545b9bbe0
  paper_lists:
    dev:
      demonstrations:
        path: files/paper_indices/pos-dev-prompt-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/pos-dev-prompt-indices.txt
        sha256: 2f71985e34a2707cadaee8af5f44a9dbb5055deff1100966fd64378e61346aed
      evaluated:
        path: files/paper_indices/pos-dev-eval-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/pos-dev-eval-indices.txt
        sha256: a430af8adb2ce1dda897724742f75931ea4060dfaa25663a899e3312980734e6
    test:
      demonstrations:
        path: files/paper_indices/pos-test-prompt-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/pos-test-prompt-indices.txt
        sha256: 2f71985e34a2707cadaee8af5f44a9dbb5055deff1100966fd64378e61346aed
      evaluated:
        path: files/paper_indices/pos-test-eval-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/pos-test-eval-indices.txt
        sha256: 667ff6ed27fed730b6e76b15137e6db25fb31c4547794e0df19eb080ea8e65f5
