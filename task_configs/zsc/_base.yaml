class: !function lm_eval_structured.harness.classification_task.ClassificationTask
output_type: generate_until  # makes loggers show our responses as text
