# model.pth is this config's checkpoint after 100 iterations, as release 0.1.0 wrote it.
# tracks.txt is what that release reported with it.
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
