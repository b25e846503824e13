# Base config of the datasets of tweets to US airlines. The source has one split.
data_set:
  citation: CrowdFlower 2015, Twitter US Airline Sentiment
  licence: not stated in this copy
  group: tweet_opinions
  source:
    format: csv
    splits:
      tweets:
        path: files/airline/Tweets.csv
        url: https://raw.githubusercontent.com/ruchitgandhi/Twitter-Airline-Sentiment-Analysis/5df62f6635eb24008e26dc31a006fea6d89101ba/Tweets.csv
        sha256: ea94b23f41892b290dec3330bb8cf9cb6b8bc669eaae5f3a84c40f7b0de8f15e
  evaluation: [tweets]
  training: [tweets]
