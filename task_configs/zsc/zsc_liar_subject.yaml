# The subjects of a political statement: sixteen common policy areas among PolitiFact's tags.
include: _base.yaml
task: zsc_liar_subject
version: 1
data_set:
  extends: zsc/_liar.yaml
  tags: [politics, topic]
  label_column: subjects
  label_pattern: "[^,]+"
  is_multi_label: true
  dropped: others
  renamed:
    health-care: health care
    federal-budget: federal budget
    state-budget: state budget
    foreign-policy: foreign policy
  labels:
    economy:
      questions:
        - Is this statement about the economy?
        - Does the claim concern growth, recession or prosperity?
      statements: This claim is about the economy.
    health care:
      questions:
        - Is the claim about health care?
        - Does the speaker refer to medical insurance or treatment?
      statements: This claim is about health care.
    taxes:
      questions:
        - Is this about taxes?
        - Does the statement concern what people or firms must pay to the government?
      statements: This claim is about taxes.
    federal budget:
      questions:
        - Does this claim concern the federal budget?
        - Is the speaker talking about Washington's spending or debt?
      statements: This claim is about the federal budget.
    jobs:
      questions:
        - Is the statement about jobs?
        - Does the claim deal with employment or unemployment?
      statements: This claim is about jobs or unemployment.
    education:
      questions:
        - Is education the subject of this claim?
        - Does the speaker mention schools, teachers or students?
      statements: This claim is about education.
    state budget:
      questions:
        - Is this about the budget of a state?
        - Does the claim concern how a governor or a state legislature spends money?
      statements: This claim is about the budget of a state.
    elections:
      questions:
        - Is this statement about elections?
        - Does the claim deal with voters, ballots or campaigns?
      statements: This claim is about elections.
    foreign policy:
      questions:
        - Does the statement concern foreign policy?
        - Is the speaker discussing dealings with other countries?
      statements: This claim is about foreign policy.
    crime:
      questions:
        - Is this claim about crime?
        - Does the statement involve offenders, victims or the police?
      statements: This claim is about crime.
    environment:
      questions:
        - Is the environment at issue here?
        - Does the claim concern pollution, the climate or nature?
      statements: This claim is about the environment.
    energy:
      questions:
        - Is this statement about energy?
        - Does the speaker refer to oil, gas or electric power?
      statements: This claim is about energy.
    immigration:
      questions:
        - Is the claim about immigration?
        - Does the statement concern the border or people who have moved to the country?
      statements: This claim is about immigration.
    guns:
      questions:
        - Is this about guns?
        - Does the claim touch on firearms or the right to carry them?
      statements: This claim is about guns.
    transportation:
      questions:
        - Is transportation the topic of this statement?
        - Does the claim concern roads, rail or public transit?
      statements: This claim is about transportation.
    abortion:
      questions:
        - Is this statement about abortion?
        - Does the claim concern the ending of pregnancies?
      statements: This claim is about abortion.
