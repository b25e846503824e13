# A user's table and labels, specified by options: docs/own-data.md
include: _base.yaml
task: zsc_custom
version: 1
