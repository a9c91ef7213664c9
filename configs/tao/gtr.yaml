# GTR on a frozen LVIS detector, which MODEL.DETECTOR.WEIGHTS must name.
_BASE_: [../systems/gtr.yaml, base.yaml]
MODEL:
  ASSOCIATION:
    APPEARANCE_CHANNELS: 256
  APPEARANCE:
    LAYERS: [p3, p4, p5]
  DETECTOR:
    NAME: LVISv1-InstanceSegmentation/mask_rcnn_R_101_FPN_1x.yaml
    OPTS: [MODEL.MASK_ON, false]
    IMAGE_SIZE: 1333
SOLVER:
  OPTIMIZER: adamw
  IMS_PER_BATCH: 8
  BASE_LR: 0.0001
  MAX_ITER: 22500
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 0.1
OUTPUT_DIR: output/tao/gtr
