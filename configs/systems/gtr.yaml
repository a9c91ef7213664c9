# The parts of GTR, at the published size. Other configs add a detector, data and a recipe.
MODEL:
  META_ARCHITECTURE: GTRPlus
  ASSOCIATION:
    CHANNELS: 1024
    HEADS: 8
    GEOMETRY: false
    FULL_WINDOW: true
    ENCODER_CBAM: false
    DECODER_CBAM: false
    QUERIES_FROM: detections
    QUERIES: 1
    BOX_HEAD: false
TRACKER:
  WINDOW: 32
  CAMERA_COMPENSATION: false
  INJECTION: false
  LOYALTY: 0.0
  DECAY: 0.9
  IOU_RULE: true
  CENTRE_GATE: 5.0
  MATCH_THRESHOLD: 0.2
  MIN_SCORE: 0.4
  CONF: 0.0  # these systems start tracks by their own thresholds
  START_THRESHOLD: 0.0
  REPORT_THRESHOLD: 0.0
  MAX_LOST_SECONDS: 60.0  # the window ends tracks first
  MIN_LENGTH: 5
  FILL_GAPS: false
VERSION: 2
