class: !function lm_eval_structured.harness.tagging_task.TaggingTask
output_type: generate_until  # makes loggers show our responses as text
num_fewshot: 10
