# A sentence's type. The two catch-all types and the two rarest are dropped.
include: _base.yaml
task: zsc_gum_sentence_type
version: 1
data_set:
  extends: zsc/_gum.yaml
  tags: [grammar, sentence type]
  label_column: s_type
  dropped: [multiple, other, ger, inf]
  renamed:
    decl: statement
    frag: fragment
    imp: command
    intj: interjection
    q: yes-no question
    wh: open question
    sub: modal statement
  labels:
    statement:
      questions:
        - Is this a plain declarative sentence?
        - Is this a full sentence that states something as a fact?
      statements: This sentence states a fact.
    fragment:
      questions:
        - Is this a fragment rather than a full sentence?
        - Is this just a phrase or a heading, with no main verb?
      statements: This text is a heading or a phrase without a main verb.
    command:
      questions:
        - Is this sentence in the imperative?
        - Does it directly tell someone to do something?
      statements: This sentence tells someone to do something.
    interjection:
      questions:
        - Is this only an interjection?
        - Is this a bare reaction or greeting, such as "oh" or "yeah"?
      statements: This text is only an interjection or a greeting.
    yes-no question:
      questions:
        - Is this a yes-or-no question?
        - Is the speaker asking whether something is the case?
      statements: This sentence asks a yes-or-no question.
    open question:
      questions:
        - Is this a question that asks who, what, where, when, why or how?
        - Is the speaker asking an open question?
      statements: This sentence asks who, what, where, when, why or how.
    modal statement:
      questions:
        - Does the sentence say what could, would or should be?
        - Is the main verb modified by a modal such as "can", "might" or "must"?
      statements: This sentence says what could, would or should happen.
