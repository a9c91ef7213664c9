_BASE_: [../systems/gtr.yaml, base_detector.yaml]
DATASETS:
  TEST: [generated_mot17_val_half]
OUTPUT_DIR: output/quick/gtr
