# Base config of the datasets of sentences from UD English GUM r2.10.
data_set:
  citation: Zeldes 2017, The GUM Corpus
  licence: CC BY-NC-SA 4.0
  group: gum
  source:
    format: conllu_comments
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
  evaluation: [dev, test]
  training: [train]
