# GTR's MOT17 recipe, with Faster R-CNN in place of CenterNet. Train crowdhuman_detector.yaml first.
_BASE_: ../systems/gtr.yaml
MODEL:
  ASSOCIATION:
    APPEARANCE_CHANNELS: 256
  APPEARANCE:
    LAYERS: [p3, p4, p5]
  DETECTOR:
    NAME: COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml
    OPTS: [MODEL.ROI_HEADS.NUM_CLASSES, 1, MODEL.ROI_HEADS.NMS_THRESH_TEST, 0.6, TEST.DETECTIONS_PER_IMAGE, 256]
    WEIGHTS: output/mot17/crowdhuman_detector/gtr_plus.pth
    FROZEN: false
    CLIP_BOXES: false
    IMAGE_SIZE: 1280
INPUT:
  FRAMES:
    SIZE: [1280, 1280]
DATASETS:
  TRAIN: [mot17_train_half, crowdhuman_train]
  TRAIN_RATIOS: [1, 1]
  TEST: [mot17_val_half]
DATALOADER:
  NUM_WORKERS: 4
SOLVER:
  OPTIMIZER: adamw
  IMS_PER_BATCH: 4
  BASE_LR: 0.00005
  BACKBONE_MULTIPLIER: 0.1
  LR_SCHEDULER_NAME: WarmupCosineLR
  MAX_ITER: 8000
  CHECKPOINT_PERIOD: 1000
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 0.1
  AMP:
    ENABLED: true
TEST:
  EVAL_PERIOD: 4000
OUTPUT_DIR: output/mot17/gtr
