# The shipped recipe from boxes alone, cut to a few minutes on one core.
_BASE_: ../gtr_plus.yaml
DATASETS:
  TEST: [mot17-val, dance-dev, cars-dev]
DATALOADER:
  ROLLOUT_CLIPS: 256
  ROLLOUT_FRAMES: 16
  REPLAY_FRAMES: 12000
TRACKER:
  PIXELS: false
SOLVER:
  INITIAL_WEIGHTS: ""  # a variant of another shape cannot start from the open model
  BASE_LR: 0.003
  IMS_PER_BATCH: 16
  WARMUP_ITERS: 50
  MAX_ITER: 1200
  CHECKPOINT_PERIOD: 400
OUTPUT_DIR: output/ablations
