# The four multilingual suites of part-of-speech tags and named entities. Both Masakhane suites are non-commercial.
group: structured_multilingual
task: [structured_pos_pud, structured_ner_uner, structured_pos_masakha, structured_ner_masakha]
metadata:
  version: 1
