# CLINC150 with its out-of-scope queries, which form the none class. The size gives every label ten positives.
include: _base.yaml
task: zsc_clinc150_oos
version: 1
zsc:
  size: 3500
data_set:
  extends: zsc/zsc_clinc150.yaml
  source:
    splits:
      train: &file
        path: files/clinc150/data_full.json
        url: https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/data_full.json
        sha256: 36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0
      val: *file
      test: *file
      oos_train: *file
      oos_val: *file
      oos_test: *file
  evaluation: [test, oos_test]
  training: [train, oos_train]
  none_label: out of scope
  renamed:
    oos: out of scope
