# Base config of the LIAR datasets: statements that PolitiFact checked.
data_set:
  citation: Wang 2017, "Liar, Liar Pants on Fire"
  licence: research purposes only
  group: political_claims
  source:
    format: delimited
    columns: [id, verdict, text, subjects, speaker, job, state, party,
      barely_true_count, false_count, half_true_count, mostly_true_count, pants_on_fire_count, context]
    splits:
      train:
        path: files/liar/train.tsv
        url: https://raw.githubusercontent.com/thiagorainmaker77/liar_dataset/b6f55d759d525f7150637fcdbc2c517d049408b7/train.tsv
        sha256: 23ef8cb7ff57b25c941100d0744039cebc595d65a67ea190f72b330a658d8c36
      validation:
        path: files/liar/valid.tsv
        url: https://raw.githubusercontent.com/thiagorainmaker77/liar_dataset/b6f55d759d525f7150637fcdbc2c517d049408b7/valid.tsv
        sha256: 8dd3d7ed1a11e78ed7df090c9eddb0f91147f895850c78d49dd7b4e88fd09a16
      test:
        path: files/liar/test.tsv
        url: https://raw.githubusercontent.com/thiagorainmaker77/liar_dataset/b6f55d759d525f7150637fcdbc2c517d049408b7/test.tsv
        sha256: ee41e2c741e0019216952625145af8c4aa8c8d3057ec68284b134267bb845e6f
  evaluation: [test]
  training: [train]
