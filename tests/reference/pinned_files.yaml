# Corpus files that reference tests read and that no task pins. The format is that of a pinned file in task_configs/.
- path: files/conll2003/iob1/eng.train
  url: https://raw.githubusercontent.com/glample/tagger/1c9618889fb89500cc5e70c45c27859b89d44449/dataset/eng.train
  sha256: 1f829db7620be0f4a5fff90203eeef27580a75546fdbf180e36ff542b92e6a92
- path: files/conll2003/iob1/eng.testa
  url: https://raw.githubusercontent.com/glample/tagger/1c9618889fb89500cc5e70c45c27859b89d44449/dataset/eng.testa
  sha256: 426445b024120cfbd770fb4c0dafb6710f35afc08056b82837aa166a8cd6aef7
- path: files/conlleval/output.txt
  url: https://raw.githubusercontent.com/sighsmile/conlleval/423ac49bc1d6d777a237d0ff9507fccdd9523ee7/output.txt
  sha256: f53828ba7e2092c7b9796b5ad665e7aa1545dcb9ceeb7dedea5575b4c850c0fc
- path: files/conlleval/result.txt
  url: https://raw.githubusercontent.com/sighsmile/conlleval/423ac49bc1d6d777a237d0ff9507fccdd9523ee7/result.txt
  sha256: cf7401f20bb3a81359886e6f4dab451b06e0d20326d46442ac4c3378b6c071a0
- path: files/uner/en_ewt-ud-test.iob2
  url: https://raw.githubusercontent.com/UniversalNER/UNER_English-EWT/8ed072de2fd24022cc62458997fe96a8fe191ea4/en_ewt-ud-test.iob2
  sha256: 821ad826d5f503ac03b4edc3fbc2174f21fbb005ec25863caf2051c434616d6e
