# The open model: procedural scenes, a simulated detector and drawn figures. It needs no data.
MODEL:
  META_ARCHITECTURE: GTRPlus
  DEVICE: cpu  # batches of this size are too small for a GPU to help
DATASETS:
  TRAIN: [procedural]
  TEST: []
DATALOADER:
  ROLLOUT_CLIPS: 384
  ROLLOUT_FRAMES: 20
  REPLAY_FRAMES: 36000
SOLVER:
  IMS_PER_BATCH: 32
  BASE_LR: 0.003
  WEIGHT_DECAY: 0.1
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 100
  MAX_ITER: 19000
  CHECKPOINT_PERIOD: 1000
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 1.0
SEED: 1
OUTPUT_DIR: output/open
VERSION: 2
