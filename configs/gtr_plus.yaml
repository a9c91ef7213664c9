# The shipped model: real footage of many kinds, with real and simulated detectors, and procedural
# scenes.
# tools/harvest_detections.py writes the detections called large and mirrored, and
# tools/harvest_embeddings.py the embeddings; docs/training.md has the commands.
_BASE_: open.yaml
DATASETS:
  TRAIN: [
    mot17-train, mot17-train@frcnn, mot17-train@sdp,
    mot17-train@yolov8n, mot17-train@large, mot17-train@mirrored,
    mot17-more-train, mot17-more-train@yolov8n, mot17-more-train@large, mot17-more-train@mirrored,
    dance-train, cars-train, walkers-train, crowd-train,
    dancetrack-train, sports-train, drone-train, overhead-train, procedural,
  ]
  TRAIN_RATIOS: [3.5, 3, 3, 2.5, 1, 1, 1.5, 2, 1, 1, 20, 5, 1.5, 4, 3, 4, 2, 1, 40]
  TEST: [mot17-val, mot17-val@yolov8n, dance-dev, cars-dev]
DATALOADER:
  ROLLOUT_CLIPS: 256
  REPLAY_FRAMES: 28000
INPUT:
  CLIPS:
    SIMULATE: 0.05
    FOOTAGE: 0.45
SOLVER:
  INITIAL_WEIGHTS: open
  BASE_LR: 0.002
  MAX_ITER: 6500
OUTPUT_DIR: output/gtr_plus
