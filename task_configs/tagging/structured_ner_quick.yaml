include: structured_ner.yaml
task: structured_ner_quick
structured.mode: likelihood
structured.size: 200
structured.runs: 1
