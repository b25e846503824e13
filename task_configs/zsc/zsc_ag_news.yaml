# The section of a news story, from its headline and opening.
include: _base.yaml
task: zsc_ag_news
version: 1
data_set:
  citation: Zhang et al. 2015, Character-level Convolutional Networks for Text Classification
  licence: non-commercial use
  tags: [article, topic]
  group: article_topics
  source:
    hub: fancyzhx/ag_news
    config: default
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  renamed:
    World: world
    Sports: sports
    Business: business
    Sci/Tech: science and technology
  labels:
    world:
      questions:
        - Is this article about world news?
        - Does the story cover politics, conflict or international affairs?
      statements: This article is about world news, such as politics or international conflict.
    sports:
      questions:
        - Is this article about sports?
        - Does the story report on athletes, teams or matches?
      statements: This article is about sports.
    business:
      questions:
        - Is this business news?
        - Does the article deal with companies, markets or the economy?
        - Would this story appear in the financial pages?
      statements: This article is about business or the economy.
    science and technology:
      questions:
        - Is this story about science or technology?
        - Does the article concern computers, the internet or research?
        - Would this belong in the technology section?
      statements: This article is about science or technology.
