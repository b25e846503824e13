# xSID 0.7: slots in requests to a voice assistant, in 18 languages and dialects. Sources and terms: docs/suites.md
group: structured_slots_xsid
metadata:
  version: 1
member_config:
  include: [../tagging/_base.yaml]
  version: 1
  structured: {size: 500, runs: 3}
  parallel_corpus: xsid
  corpus:
    format: columns
    word_column: 1
    tag_column: 3
    comments: true
    skips_empty_words: true  # the Chinese files have seven
    training_split: dev
    span_types: [album, artist, best_rating, condition_description, condition_temperature, cuisine, datetime,
      entity_name, facility, genre, location, movie_name, movie_type, music_item, object_location_type, object_name,
      object_part_of_series_type, object_select, object_type, party_size_description, party_size_number, playlist,
      rating_unit, rating_value, recurring_datetime, reference, reference-part, reminder/todo, restaurant_name,
      restaurant_type, served_dish, service, sort, track, weather/attribute]
