include: structured_pos.yaml
task: structured_pos_quick
structured.mode: likelihood
structured.size: 200
structured.runs: 1
