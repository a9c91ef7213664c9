# The recipe that GPAT and MQTFormer share, on a frozen YOLOv8.
MODEL:
  ASSOCIATION:
    APPEARANCE_CHANNELS: 1600  # the three maps that YOLOv8x's head reads
  DETECTOR:
    NAME: yolov8x.pt
    CLASSES: [person]
    IMAGE_SIZE: 1280
    CLIP_BOXES: false
INPUT:
  FRAMES:
    SIZE: [1280, 736]
DATASETS:
  TRAIN: [mot17_train_half]
  TEST: [mot17_val_half]
DATALOADER:
  NUM_WORKERS: 4
SOLVER:
  OPTIMIZER: adam
  IMS_PER_BATCH: 16
  BASE_LR: 0.0002
  WEIGHT_DECAY: 0.0001
  LR_SCHEDULER_NAME: WarmupCosineLR
  # 150 epochs, 5 of them warm-up. An epoch is a clip for each of the 2,664 frames.
  MAX_ITER: 24975
  WARMUP_ITERS: 832
  CHECKPOINT_PERIOD: 1000
  AMP:
    ENABLED: true
TEST:
  EVAL_PERIOD: 5000
