# CoNLL-2000 chunking. Sources and terms: docs/data.md
include: _base.yaml
task: structured_chunk
version: 1
structured:
  split: test
corpus:
  format: columns
  tag_column: 2
  span_types: [ADJP, ADVP, CONJP, INTJ, LST, NP, PP, PRT, SBAR, UCP, VP]
  splits:
    train:
      path: files/conll2000/train.txt
      url: https://raw.githubusercontent.com/teropa/nlp/f89bc5a15b516208de1cfe2abe9692b7ed9a43e2/resources/corpora/conll2000/train.txt
      sha256: 82033cd7a72b209923a98007793e8f9de3abc1c8b79d646c50648eb949b87cea
    test:
      path: files/conll2000/test.txt
      url: https://raw.githubusercontent.com/teropa/nlp/f89bc5a15b516208de1cfe2abe9692b7ed9a43e2/resources/corpora/conll2000/test.txt
      sha256: 73b7b1e565fa75a1e22fe52ecdf41b6624d6f59dacb591d44252bf4d692b1628
  paper_lists:
    test:
      demonstrations:
        path: files/paper_indices/chunk-test-prompt-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/chunk-test-prompt-indices.txt
        sha256: d495f737bb87ae42185b914aa87e0378f2901685d366cdba6fe15022593984ae
      evaluated:
        path: files/paper_indices/chunk-test-eval-indices.txt
        url: https://raw.githubusercontent.com/blvns/structured_prompting/40a8e1d81753d261c730ee28f32dadfcf13579b8/data_indices/chunk-test-eval-indices.txt
        sha256: 7aaf0ce806178ae2d9cf5520c49785499951ae235869e3533a39076f7c5af007
