# All built-in datasets. `auc` is their unweighted mean, and `auc_unseen` the mean of those that the model was not
# meta-tuned on. Sources and terms: docs/datasets.md
group: zsc
task:
  - zsc_ag_news
  - zsc_airline_complaint
  - zsc_airline_sentiment
  - zsc_clickbait
  - zsc_cola
  - zsc_dbpedia
  - zsc_emotion
  - zsc_financial_phrasebank
  - zsc_gum_genre
  - zsc_gum_sentence_type
  - zsc_imdb
  - zsc_liar_subject
  - zsc_liar_truth
  - zsc_mnli
  - zsc_mrpc
  - zsc_qnli
  - zsc_qqp
  - zsc_situation
  - zsc_sms_spam
  - zsc_sst2
  - zsc_subj
  - zsc_trec
  - zsc_trec_abbreviation
  - zsc_trec_description
  - zsc_trec_entity
  - zsc_trec_human
  - zsc_trec_location
  - zsc_trec_number
  - zsc_tweet_emoji
  - zsc_tweet_emotion
  - zsc_tweet_hate
  - zsc_tweet_irony
  - zsc_tweet_offensive
  - zsc_tweet_sentiment
  - zsc_tweet_stance_abortion
  - zsc_tweet_stance_atheism
  - zsc_tweet_stance_climate
  - zsc_tweet_stance_feminist
  - zsc_tweet_stance_hillary
  - zsc_vast
  - zsc_yahoo
  - zsc_yelp
aggregate_metric_list:
  - {metric: auc, weight_by_size: false}
  - {metric: auc_unseen, weight_by_size: false}
metadata:
  version: 1
