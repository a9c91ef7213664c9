# MQTFormer: GTR with several queries a track, fused by their weights, and the box head.
_BASE_: gtr.yaml
MODEL:
  FOCAL_GAMMA: 2.0
  ASSOCIATION:
    QUERIES_FROM: tracks
    QUERIES: 3
    BOX_HEAD: true
TRACKER:
  WINDOW: 22
  MIN_SCORE: 0.15
  START_THRESHOLD: 0.6
  REPORT_THRESHOLD: 0.45
