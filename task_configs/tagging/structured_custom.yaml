# A user's corpus, specified by options: docs/own-data.md
include: _base.yaml
task: structured_custom
version: 2
