# Training on still LVIS and COCO images, and tracking TAO's labelled frames, one a second.
INPUT:
  FRAMES:
    SIZE: [896, 896]
    SCALES: [0.7, 1.5]
    TRAVEL: 0.4
TRACKER:
  WINDOW: 16
  DECAY: 1.0
  IOU_RULE: false
  CENTRE_GATE: 0.0
  MATCH_THRESHOLD: 0.1
  MIN_SCORE: 0.02
  MIN_LENGTH: 1
DATASETS:
  TRAIN: [lvis_v1_train, coco_2017_train]
  TEST: [tao_val]
DATALOADER:
  NUM_WORKERS: 4
SOLVER:
  LR_SCHEDULER_NAME: WarmupCosineLR
  CHECKPOINT_PERIOD: 2000
  AMP:
    ENABLED: true
