_BASE_: [../systems/gtr.yaml, ../tao/base.yaml, base_detector.yaml]
TRACKER:
  MIN_SCORE: 0.2
DATASETS:
  TEST: [generated_coco_2017_val, generated_tao_val]
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  AMP:
    ENABLED: false
OUTPUT_DIR: output/quick/tao
