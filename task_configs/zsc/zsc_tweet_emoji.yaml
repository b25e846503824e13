# Which emoji was removed from a tweet (SemEval-2018).
include: _base.yaml
task: zsc_tweet_emoji
version: 1
data_set:
  extends: zsc/_tweet_eval.yaml
  tags: [social media, emotion]
  group: emotions
  source:
    config: emoji
  renamed:
    ❤: red heart
    😍: heart eyes
    😂: tears of joy
    💕: two hearts
    🔥: fire
    😊: smiling eyes
    😎: sunglasses
    ✨: sparkles
    💙: blue heart
    😘: kiss
    📷: camera
    🇺🇸: US flag
    ☀: sun
    💜: purple heart
    😉: wink
    💯: hundred points
    😁: grin
    🎄: Christmas tree
    📸: camera with flash
    😜: tongue out
  labels:
    red heart:
      questions:
        - Would a red heart emoji suit this tweet?
        - Is the writer declaring love for someone or something?
      statements: The writer declares love for someone or something.
    heart eyes:
      questions:
        - Would the writer add a face with hearts for eyes?
        - Is the author gushing over how gorgeous something is?
      statements: The writer finds something gorgeous.
    tears of joy:
      questions:
        - Does this tweet call for a face crying with laughter?
        - Does the writer find something hilarious?
      statements: The writer finds something hilarious.
    two hearts:
      questions:
        - Could this tweet end with two pink hearts?
        - Is this a sweet, affectionate post about friends or family?
      statements: The writer shows sweet affection for friends or family.
    fire:
      questions:
        - Would a fire emoji fit this post?
        - Is the writer hyping something as hot or lit?
      statements: The writer hypes something as hot or lit.
    smiling eyes:
      questions:
        - Does a blushing smiley go with this tweet?
        - Does the writer sound quietly content?
      statements: The writer feels content and thankful.
    sunglasses:
      questions:
        - Would the author add a face in sunglasses?
        - Is the writer feeling cool and relaxed?
      statements: The writer feels cool and relaxed.
    sparkles:
      questions:
        - Is a sparkles emoji right for this tweet?
        - Does the post present something as magical or glowing?
      statements: The writer presents something as magical or sparkling.
    blue heart:
      questions:
        - Might the writer add a blue heart?
        - Does the tweet show love for something linked with blue, such as a team, the sea or a baby boy?
      statements: The writer loves something blue, such as a team or the sea.
    kiss:
      questions:
        - Would a face blowing a kiss suit this message?
        - Is the writer sending kisses to someone?
      statements: The writer sends kisses to someone.
    camera:
      questions:
        - Does a plain camera emoji belong in this tweet?
        - Does the post credit a photographer?
      statements: The writer credits a photographer.
    US flag:
      questions:
        - Would an American flag emoji fit this tweet?
        - Is this a patriotic post about the United States?
      statements: The writer is proud of the United States.
    sun:
      questions:
        - Could a sun emoji go with this post?
        - Is the writer enjoying sunny weather?
      statements: The writer enjoys sunny weather.
    purple heart:
      questions:
        - Is a purple heart likely to follow this tweet?
        - Does the post show affection for something linked with purple?
      statements: The writer loves something purple.
    wink:
      questions:
        - Would the author finish with a winking face?
        - Is the writer teasing or dropping a playful hint?
      statements: The writer is teasing or dropping a playful hint.
    hundred points:
      questions:
        - Does the hundred points emoji suit this tweet?
        - Is the writer stressing that they are keeping it real?
      statements: The writer is keeping it one hundred percent real.
    grin:
      questions:
        - Would a broadly grinning face fit here?
        - Is the author beaming with excitement?
      statements: The writer is grinning with excitement.
    Christmas tree:
      questions:
        - Would the writer add a Christmas tree emoji?
        - Is this tweet about Christmas?
      statements: The writer is celebrating Christmas.
    camera with flash:
      questions:
        - Would a flashing camera emoji suit this post?
        - Is the tweet sharing a picture from a photo shoot?
      statements: The writer shares a picture from a photo shoot.
    tongue out:
      questions:
        - Does a winking face with its tongue out go with this tweet?
        - Is the writer being silly or cheeky?
      statements: The writer is being silly or cheeky.
