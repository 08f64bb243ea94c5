# Carries on from the shipped weights, with the backbone's last two blocks learning as well.
format_version: 1

start_from: shipped
model:
  # Blocks 5 and 6. Block 4, which the head also reads, keeps what it learnt from photographs.
  trained_blocks: 2

training:
  # Every place is seen once, so no picture can be learnt by heart. For a longer run, add places.
  epochs: 1
  batch_groups: 24
  views_per_group: 3
  learning_rate: 7.0e-5
  warmup_steps: 8
  averaged_steps: 20
  vary_pictures: true
  validation_steps: 25

# Half of the places have their views and their map from different years.
train:
  - kind: map
    maps: [maps/pardubice_ortho.tif]
    dem: maps/pardubice_dtm_20m.tif
    heights: maps/pardubice_height_above_ground_10m.tif
    places: 4800
  - {kind: map, maps: [maps/birgisch.tif], places: 1200}
  - {kind: map, maps: [maps/namie_2017.tif], places: 900}
  - {kind: years, folder: naip/chico, places: 1800}
  - {kind: years, folder: naip/long_beach, places: 1800}
  - {kind: years, folder: naip/palm_springs, places: 1500}
  - {kind: years, folder: naip/riverside, places: 2100}
  - {kind: flight, folder: flights/seneca, maps: [flights/seneca/map.tif], repeats: 4}

# Only the parts of these flights that no result is reported on. The renders show the same ground
# as the second flight, so a gain on renders alone stands out.
validation:
  - {kind: map, maps: [flights/arroio1/map.tif], places: 90, raw_views: 1, rectified_views: 1}
  - {kind: flight, folder: flights/campus, maps: [flights/campus/map.tif], until_s: 100}
  - {kind: flight, folder: flights/arroio1, maps: [flights/arroio1/map.tif], until_s: 129}
