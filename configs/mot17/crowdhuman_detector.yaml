# The detector that GTR's MOT17 recipe starts from. Clips of one frame train it alone.
_BASE_: gtr.yaml
MODEL:
  DETECTOR:
    WEIGHTS: detectron2://COCO-Detection/faster_rcnn_R_50_FPN_3x/137849458/model_final_280758.pkl
INPUT:
  FRAMES:
    FRAMES: 1
DATASETS:
  TRAIN: [crowdhuman_train]
  TRAIN_RATIOS: [1]
  TEST: [crowdhuman_val]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.0001
  MAX_ITER: 30000
OUTPUT_DIR: output/mot17/crowdhuman_detector
