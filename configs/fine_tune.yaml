# The recipe of `gtr-plus train`, which supplies the first weights and its own set.
_BASE_: open.yaml
DATASETS:
  TRAIN: [procedural]  # after the user's own, so that the model keeps what it knew
  TRAIN_RATIOS: [3, 2]
DATALOADER:
  ROLLOUT_CLIPS: 256
  ROLLOUT_FRAMES: 16
  REPLAY_FRAMES: 12000
INPUT:
  CLIPS:
    FOOTAGE: 0.6
    SIMULATE: 0.05
    CLUTTER: 0.15
    DECOYS: 0.0
    UNLABEL_HIDDEN: 0.0  # the user's labels decide whether hidden objects are reported
    EXCHANGE: 0.25
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.05
  WARMUP_ITERS: 50
  MAX_ITER: 2000
  CHECKPOINT_PERIOD: 500
