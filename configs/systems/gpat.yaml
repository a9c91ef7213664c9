# GPAT: GTR with CBAM, the Kalman predictor and the box head.
_BASE_: gtr.yaml
MODEL:
  FOCAL_GAMMA: 2.0
  ASSOCIATION:
    ENCODER_CBAM: true
    DECODER_CBAM: true
    BOX_HEAD: true
TRACKER:
  INJECTION: true
  PREDICTOR_SCORE: 0.6
  MIN_SCORE: 0.15
  START_THRESHOLD: 0.6
  REPORT_THRESHOLD: 0.45
