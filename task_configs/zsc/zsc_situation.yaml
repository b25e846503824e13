# Yin et al.'s situation dataset: needs and events in crisis reports. Its training files hold most of the test texts and
# omit true labels, so the development split trains.
include: _base.yaml
task: zsc_situation
version: 1
data_set:
  citation: Yin et al. 2019, Benchmarking Zero-shot Text Classification
  licence: none stated
  tags: [article, crisis]
  group: crises
  source:
    format: delimited
    columns: [label, text]
    splits:
      dev:
        path: files/yin_situation/dev.txt
        url: https://raw.githubusercontent.com/xiatingyu/FastClass/fecb2787cdd1b122e29fe93ae93027ea4214948f/data/situation/originalData/dev.txt
        sha256: ce522bee2781b2dd47133cf89b3bb457b07e12d59c8e6f88599667b895dcf2e0
      test:
        path: files/yin_situation/test.txt
        url: https://raw.githubusercontent.com/xiatingyu/FastClass/fecb2787cdd1b122e29fe93ae93027ea4214948f/data/situation/originalData/test.txt
        sha256: eaa68d29207d28dc0fc05126f45520bd2a78cbb93edf2ed36bff21f90edb4252
  evaluation: [test]
  training: [dev]
  label_pattern: '\S+'
  is_multi_label: true
  none_label: out-of-domain
  renamed:
    med: medical help
    infra: infrastructure
    utils: utilities
    evac: evacuation
    search: search and rescue
    crimeviolence: crime and violence
    regimechange: regime change
  labels:
    food:
      questions:
        - Do people here need food?
        - Does the text describe hunger or food aid?
      statements: People need food.
    water:
      questions:
        - Is there a need for water?
        - Does the report concern the supply of clean drinking water?
      statements: People need clean water.
    medical help:
      questions:
        - Do people need medical assistance?
        - Does the text mention injuries, disease or health care?
      statements: People need medical assistance.
    shelter:
      questions:
        - Are people in need of shelter?
        - Have people lost their homes or been given tents?
      statements: People need shelter.
    infrastructure:
      questions:
        - Has infrastructure been damaged?
        - Do roads, bridges or buildings need repair?
      statements: Roads, bridges or buildings have been damaged.
    utilities:
      questions:
        - Is there a problem with utilities, energy or sanitation?
        - Do people lack electricity, fuel or working sewers?
      statements: People lack electricity, fuel or sanitation.
    evacuation:
      questions:
        - Do people need to be evacuated?
        - Are residents being moved out of danger?
      statements: People are being evacuated or need to be evacuated.
    search and rescue:
      questions:
        - Is a search or rescue needed?
        - Are people missing or trapped?
      statements: Missing or trapped people need to be found and rescued.
    crime and violence:
      questions:
        - Does the text report crime or violence?
        - Are people being attacked, robbed or killed by others?
      statements: People are victims of crime or violence.
    terrorism:
      questions:
        - Is this about terrorism?
        - Does the text describe terrorists or their attacks?
      statements: This text reports terrorist activity.
    regime change:
      questions:
        - Is this about a change of regime?
        - Is a government being overthrown or pressed to give up power?
      statements: A government is being overthrown or pressed to give up power.
