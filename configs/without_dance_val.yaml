# The shipped recipe without dance-train, which is part of DanceTrack's validation set, so that a
# score on that set compares with published ones.
_BASE_: gtr_plus.yaml
DATASETS:
  TRAIN: [
    mot17-train, mot17-train@frcnn, mot17-train@sdp,
    mot17-train@yolov8n, mot17-train@large, mot17-train@mirrored,
    mot17-more-train, mot17-more-train@yolov8n, mot17-more-train@large, mot17-more-train@mirrored,
    cars-train, walkers-train, crowd-train,
    dancetrack-train, sports-train, drone-train, overhead-train, procedural,
  ]
  TRAIN_RATIOS: [3.5, 3, 3, 2.5, 1, 1, 1.5, 2, 1, 1, 5, 1.5, 4, 23, 4, 2, 1, 40]
OUTPUT_DIR: output/without_dance_val
