_BASE_: [../systems/gtr.yaml, base.yaml]
TRACKER:
  MIN_SCORE: 0.15
OUTPUT_DIR: output/small/gtr
