"""The metrics by which results can be ranked: their display names and directions."""

# The metrics that are computed for each description, with their display names.
DESCRIPTION_METRICS = {"auc": "AUC", "balanced_acc": "balanced accuracy"}
# The metrics that every model family reports for a classification task, in the modes `score` and `choice`.
CROSS_FAMILY_METRICS = ("auc", "acc", "macro_f1")
# Negative log-likelihoods in nats: lower is better, and there is no upper bound.
LOSS_METRICS = {"label_nll": "label NLL", "log_loss": "log loss"}
METRIC_DISPLAY_NAMES = {
    "acc": "accuracy",
    "f1": "F1",
    "macro_f1": "macro-F1",
    "weighted_f1": "weighted F1",
    **DESCRIPTION_METRICS,
    **LOSS_METRICS,
}
