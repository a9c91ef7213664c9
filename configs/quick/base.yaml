# A tiny model on generated shapes, to try a change in a minute. Its scores mean nothing.
MODEL:
  ASSOCIATION:
    CHANNELS: 32
    HEADS: 2
    APPEARANCE_CHANNELS: 32
  DETECTOR:
    IMAGE_SIZE: 160
INPUT:
  FRAMES:
    FRAMES: 4
    SIZE: [160, 128]
    SCALES: [0.9, 1.1]
DATASETS:
  TRAIN: [generated_mot17_train_half]
  TEST: [generated_mot17_val_half]
SOLVER:
  OPTIMIZER: adamw
  IMS_PER_BATCH: 2
  BASE_LR: 0.002
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 10
  MAX_ITER: 200
  CHECKPOINT_PERIOD: 100
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 1.0
SEED: 1
