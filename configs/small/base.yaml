# Scaled down for two CPU cores: a frozen YOLOv8n at 640 px, and the sequences that have video.
MODEL:
  ASSOCIATION:
    CHANNELS: 128
    HEADS: 4
    APPEARANCE_CHANNELS: 160
  APPEARANCE:
    LAYERS: [2, 4, 15]  # two early maps for colour and texture, and the finest of the neck
  DETECTOR:
    NAME: yolov8n.pt
    CLASSES: [person]
    CLIP_BOXES: false
INPUT:
  FRAMES:
    SIZE: [640, 384]
    SCALES: [0.85, 1.25]
    COLOUR: 0.2
DATASETS:
  TRAIN: [mot17-train@yolov8n]
  TEST: [mot17-val@yolov8n]
SOLVER:
  IMS_PER_BATCH: 1
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.1
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 30
  MAX_ITER: 1200
  CHECKPOINT_PERIOD: 300
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 1.0
SEED: 1
