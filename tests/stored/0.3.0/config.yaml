# Release 0.3.0 trained model.pth from this config, and wrote the other files here:
# dumped.yaml, its copy of the config; tracks.txt and tracks.csv, what it reported with model.pth;
# tracker.pth, the shipped model after 12 frames; and continued.txt, that tracker's next 8.
MODEL:
  DEVICE: cpu
  ASSOCIATION: {CHANNELS: 4, EVIDENCE_CHANNELS: 15, RIVALRY_ROUNDS: 1}
DATASETS: {TRAIN: [walks]}
DATALOADER: {ROLLOUT_CLIPS: 8, ROLLOUT_FRAMES: 4, REPLAY_FRAMES: 200}
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.02
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 5
  MAX_ITER: 110
  CHECKPOINT_PERIOD: 100
SEED: 1
VERSION: 2
