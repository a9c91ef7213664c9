# GPAT on a frozen YOLOv8. The official weights know COCO's 80 classes; LVIS weights know more.
_BASE_: [../systems/gpat.yaml, base.yaml]
MODEL:
  ASSOCIATION:
    APPEARANCE_CHANNELS: 1600  # the three maps that YOLOv8x's head reads
  DETECTOR:
    NAME: yolov8x.pt
    IMAGE_SIZE: 896
SOLVER:
  OPTIMIZER: adam
  IMS_PER_BATCH: 16
  BASE_LR: 0.0002
  WEIGHT_DECAY: 0.0001
  # 150 epochs, 5 of them warm-up. An epoch has as many frames as LVIS's 100,170 images.
  MAX_ITER: 117390
  WARMUP_ITERS: 3913
OUTPUT_DIR: output/tao/gpat
