include: structured_chunk.yaml
task: structured_chunk_quick
structured.mode: likelihood
structured.size: 200
structured.runs: 1
