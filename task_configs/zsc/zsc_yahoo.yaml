# The category of a Yahoo! Answers question, with its details and its best answer.
include: _base.yaml
task: zsc_yahoo
version: 1
data_set:
  citation: Zhang et al. 2015, Character-level Convolutional Networks for Text Classification
  licence: unknown
  tags: [question, topic]
  group: question_topics
  source:
    hub: community-datasets/yahoo_answers_topics
    config: yahoo_answers_topics
    revision: main
    splits: [train, test]
  evaluation: [test]
  training: [train]
  text: "{question_title} {question_content} {best_answer}"
  label_column: topic
  renamed:
    Society & Culture: society and culture
    Science & Mathematics: science and mathematics
    Health: health
    Education & Reference: education and reference
    Computers & Internet: computers and internet
    Sports: sports
    Business & Finance: business and finance
    Entertainment & Music: entertainment and music
    Family & Relationships: family and relationships
    Politics & Government: politics and government
  labels:
    society and culture:
      questions:
        - Is this about society or culture?
        - Does the post concern religion, customs, holidays or languages?
      statements: This post is about society, culture or religion.
    science and mathematics:
      questions:
        - Is this a science or math question?
        - Would a scientist or a mathematician be the right person to ask?
      statements: This post is about science or mathematics.
    health:
      questions:
        - Is the post about health?
        - Does the asker want advice on an illness, a diet or the body?
      statements: This post is about health.
    education and reference:
      questions:
        - Is this about education or looking something up?
        - Does the post concern school, homework or the meaning of a word?
      statements: This post is about education, schoolwork or the meaning of a word.
    computers and internet:
      questions:
        - Is this about computers or the internet?
        - Does the asker need help with software, hardware or a website?
      statements: This post is about computers or the internet.
    sports:
      questions:
        - Is the topic of this post sports?
        - Does it concern a team, a player or an athletic contest?
      statements: This post is about sports.
    business and finance:
      questions:
        - Is this a question about business or finance?
        - Does the post deal with money, jobs or investing?
      statements: This post is about business or finance.
    entertainment and music:
      questions:
        - Is the post about entertainment or music?
        - Does it concern songs, movies, television or celebrities?
      statements: This post is about entertainment or music.
    family and relationships:
      questions:
        - Is this about family or relationships?
        - Is the asker seeking advice on love, dating or marriage?
      statements: This post is about family or relationships.
    politics and government:
      questions:
        - Is the topic politics or government?
        - Does the post discuss laws, elections or the military?
      statements: This post is about politics or government.
