# Financial news sentences, as an investor sees them. At least half of those who labeled a sentence agreed.
include: _base.yaml
task: zsc_financial_phrasebank
version: 1
zsc:
  size: &size 1000
data_set:
  citation: Malo et al. 2014, Good Debt or Bad Debt
  licence: CC BY-NC-SA 3.0
  tags: [article, finance, good-or-bad]
  group: finance
  source:
    format: delimited
    encoding: latin-1
    columns: [text, label]
    delimiter: "@"
    splits:
      sentences:
        path: files/financial_phrasebank/Sentences_50Agree.txt
        url: https://raw.githubusercontent.com/wychen-null/project_nlp_cuda/1ea075323700e41e09f22fcc1682765177945f08/data/FinancialPhraseBank-v1.0/Sentences_50Agree.txt
        sha256: 13388b8bf2f878c68fb4d47564fa0072756eb4e9ba4a16467d6d7f0a29a6a742
  evaluation: [sentences]
  training: [sentences]
  reserved: *size
  labels:
    negative:
      questions:
        - Is this bad news for the company?
        - Would this report worry an investor?
        - Is the share price likely to fall on this news?
      statements: This is bad news for the company's investors.
    neutral:
      questions:
        - Is this news neither good nor bad for investors?
        - Does the sentence give routine information that would leave the share price alone?
      statements: This is routine information that does not affect the company's value.
    positive:
      questions:
        - Is this good news for the company?
        - Would shareholders be pleased to read this?
        - Could this news lift the share price?
      statements: This is good news for the company's investors.
