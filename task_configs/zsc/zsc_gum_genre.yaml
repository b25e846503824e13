# The genre of the document that a sentence comes from.
include: _base.yaml
task: zsc_gum_genre
version: 1
data_set:
  extends: zsc/_gum.yaml
  tags: [genre]
  label_column: sent_id
  label_pattern: ^GUM_([a-z]+)_
  renamed:
    bio: biography
    voyage: travel guide
    whow: how-to guide
  labels:
    academic:
      questions:
        - Is this sentence from an academic paper?
        - Does this sound like researchers reporting their work?
      statements: This sentence is from an academic paper.
    biography:
      questions:
        - Is this taken from a biography?
        - Does the sentence recount part of a notable person's life?
      statements: This sentence is from a biography.
    conversation:
      questions:
        - Is this from a casual spoken conversation?
        - Does this sound like friends or relatives chatting?
      statements: This sentence is from a casual spoken conversation.
    fiction:
      questions:
        - Is this sentence from a work of fiction?
        - Could this be a line of a novel or a short story?
      statements: This sentence is from a work of fiction.
    interview:
      questions:
        - Does this come from an interview?
        - Is someone putting or answering a journalist's question?
      statements: This sentence is from an interview.
    news:
      questions:
        - Is this sentence from a news report?
        - Does this read like a reporter covering recent events?
      statements: This sentence is from a news report.
    speech:
      questions:
        - Is this part of a political speech?
        - Does it sound like a formal address to an audience?
      statements: This sentence is from a political speech.
    textbook:
      questions:
        - Is this sentence from a textbook?
        - Is the writer explaining a concept to students?
      statements: This sentence is from a textbook.
    vlog:
      questions:
        - Is this from a video blog?
        - Does it sound like a YouTuber talking to viewers?
      statements: This sentence is from a video blog.
    travel guide:
      questions:
        - Is this taken from a travel guide?
        - Does the sentence tell visitors about a destination?
      statements: This sentence is from a travel guide.
    how-to guide:
      questions:
        - Is this from a how-to guide?
        - Does the sentence give practical instructions or tips?
      statements: This sentence is from a how-to guide.
