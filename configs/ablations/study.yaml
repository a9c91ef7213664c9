# The thesis's ablations, for ablate.py. Each row is compared with its table's first.
# `train` keys get a new model, and `test` keys change a trained one. `reported` is the thesis's HOTA.
seeds: [1, 2, 3]
tables:
  parts:
    title: The three parts, online
    rows:
      As shipped:
        detections: &both [sdp, yolov8n]
        test: &online {TRACKER.LOOK_AHEAD: 0}
      No injection: {detections: *both, test: *online, train: {TRACKER.INJECTION: false}}
      No CBAM:
        detections: *both
        test: *online
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: false, MODEL.ASSOCIATION.DECODER_CBAM: false}
      1 query: {detections: *both, test: *online, train: {MODEL.ASSOCIATION.QUERIES: 1}}
  cbam:
    title: CBAM placement
    rows:
      Encoder and decoder:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: true, MODEL.ASSOCIATION.DECODER_CBAM: true}
        reported: 59.9
      Encoder:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: true, MODEL.ASSOCIATION.DECODER_CBAM: false}
        reported: 62.9
      Decoder:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: false, MODEL.ASSOCIATION.DECODER_CBAM: true}
        reported: 59.9
      Neither:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: false, MODEL.ASSOCIATION.DECODER_CBAM: false}
        reported: 57.9
      Both, as residuals:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: true, MODEL.ASSOCIATION.DECODER_CBAM: true, MODEL.ASSOCIATION.CBAM_RESIDUAL: true}
      Both, and the scorer:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: true, MODEL.ASSOCIATION.DECODER_CBAM: true, MODEL.ASSOCIATION.SCORER_CBAM: true}
  queries:
    title: Queries a track
    rows:
      3 queries: {train: {MODEL.ASSOCIATION.QUERIES: 3}, reported: 63.1}
      1 query: {train: {MODEL.ASSOCIATION.QUERIES: 1}, reported: 55.6}
      2 queries: {train: {MODEL.ASSOCIATION.QUERIES: 2}, reported: 60.5}
      4 queries: {train: {MODEL.ASSOCIATION.QUERIES: 4}, reported: 61.9}
  fusion:
    title: Where the weights act
    rows:
      Logits: {train: {MODEL.ASSOCIATION.WEIGHTS_ACT_ON: logits}}
      Feature: {train: {MODEL.ASSOCIATION.WEIGHTS_ACT_ON: feature}}
      Attention:
        train: {MODEL.ASSOCIATION.WEIGHTS_ACT_ON: attention}
      Logits, no learned trust:
        train: {MODEL.ASSOCIATION.WEIGHTS_ACT_ON: logits, MODEL.ASSOCIATION.LEARNED_WEIGHT: false}
  weights:
    title: The three weights
    rows:
      All three: {reported: 63.1}
      Similarity:
        test: {MODEL.ASSOCIATION.CONFIDENCE_WEIGHT: false, MODEL.ASSOCIATION.MOTION_WEIGHT: false}
        reported: 60.3
      Confidence:
        test: {MODEL.ASSOCIATION.SIMILARITY_WEIGHT: false, MODEL.ASSOCIATION.MOTION_WEIGHT: false}
        reported: 61.1
      Motion:
        test: {MODEL.ASSOCIATION.SIMILARITY_WEIGHT: false, MODEL.ASSOCIATION.CONFIDENCE_WEIGHT: false}
        reported: 61.8
      Similarity, confidence: {test: {MODEL.ASSOCIATION.MOTION_WEIGHT: false}, reported: 59.1}
      Similarity, motion: {test: {MODEL.ASSOCIATION.CONFIDENCE_WEIGHT: false}, reported: 58.8}
      Confidence, motion: {test: {MODEL.ASSOCIATION.SIMILARITY_WEIGHT: false}, reported: 60.5}
      None:
        test:
          MODEL.ASSOCIATION.SIMILARITY_WEIGHT: false
          MODEL.ASSOCIATION.CONFIDENCE_WEIGHT: false
          MODEL.ASSOCIATION.MOTION_WEIGHT: false
  choice:
    title: Choice of queries
    rows:
      Evenly spaced: {test: {TRACKER.QUERY_CHOICE: even}, reported: 63.1}
      Most recent: {test: {TRACKER.QUERY_CHOICE: recent}, reported: 58.7}
      Clearest: {test: {TRACKER.QUERY_CHOICE: clear}}
  window:
    title: Window and minimum length
    rows:
      As configured:
      Window 10, length 5:
        test: {TRACKER.WINDOW: 10, TRACKER.MIN_LENGTH: 5, TRACKER.LOOK_AHEAD: 8}
        reported: 57.3
      Window 10, length 10:
        test: {TRACKER.WINDOW: 10, TRACKER.MIN_LENGTH: 10, TRACKER.LOOK_AHEAD: 9}
        reported: 59.6
      Window 10, length 15:
        test: {TRACKER.WINDOW: 10, TRACKER.MIN_LENGTH: 15, TRACKER.LOOK_AHEAD: 14}
        reported: 60.9
      Window 15, length 5:
        test: {TRACKER.WINDOW: 15, TRACKER.MIN_LENGTH: 5, TRACKER.LOOK_AHEAD: 8}
        reported: 60.5
      Window 15, length 10:
        test: {TRACKER.WINDOW: 15, TRACKER.MIN_LENGTH: 10, TRACKER.LOOK_AHEAD: 9}
        reported: 61.5
      Window 15, length 15:
        test: {TRACKER.WINDOW: 15, TRACKER.MIN_LENGTH: 15, TRACKER.LOOK_AHEAD: 14}
        reported: 62.1
      Window 22, length 5:
        test: {TRACKER.WINDOW: 22, TRACKER.MIN_LENGTH: 5, TRACKER.LOOK_AHEAD: 8}
        reported: 63.1
      Window 22, length 10:
        test: {TRACKER.WINDOW: 22, TRACKER.MIN_LENGTH: 10, TRACKER.LOOK_AHEAD: 9}
        reported: 62.2
      Window 22, length 15:
        test: {TRACKER.WINDOW: 22, TRACKER.MIN_LENGTH: 15, TRACKER.LOOK_AHEAD: 14}
        reported: 62.8
      Window 32, length 5:
        test: {TRACKER.WINDOW: 32, TRACKER.MIN_LENGTH: 5, TRACKER.LOOK_AHEAD: 8}
        reported: 61.5
      Window 32, length 10:
        test: {TRACKER.WINDOW: 32, TRACKER.MIN_LENGTH: 10, TRACKER.LOOK_AHEAD: 9}
        reported: 62.2
      Window 32, length 15:
        test: {TRACKER.WINDOW: 32, TRACKER.MIN_LENGTH: 15, TRACKER.LOOK_AHEAD: 14}
        reported: 62.5
  injection:
    title: Kalman injection
    rows:
      Injection: {train: {TRACKER.INJECTION: true}}
      No injection: {train: {TRACKER.INJECTION: false}}
      By GPAT's rule:
        test: {TRACKER.INJECTION: true, TRACKER.PREDICTOR_SCORE: 0.6}
      For 0.5 s at most:
        test: {TRACKER.INJECTION: true, TRACKER.MAX_COAST_SECONDS: 0.5}
  weak:
    title: Weaker detectors, online
    rows:
      As configured:
        detections: &weak [sdp, frcnn, yolov8n]
        test: *online
      No injection: {detections: *weak, test: *online, train: {TRACKER.INJECTION: false}}
      Injection by GPAT's rule:
        detections: *weak
        test: {<<: *online, TRACKER.INJECTION: true, TRACKER.PREDICTOR_SCORE: 0.6}
      Injection for 0.5 s at most:
        detections: *weak
        test: {<<: *online, TRACKER.INJECTION: true, TRACKER.MAX_COAST_SECONDS: 0.5}
      No CBAM:
        detections: *weak
        test: *online
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: false, MODEL.ASSOCIATION.DECODER_CBAM: false}
      1 query: {detections: *weak, test: *online, train: {MODEL.ASSOCIATION.QUERIES: 1}}
  detector:
    title: Detector
    rows:
      YOLOX-X: {detections: [det]}
      SDP: {detections: [sdp]}
      Faster R-CNN: {detections: [frcnn]}
      YOLOv8n, 3 videos: {detections: [yolov8n]}
  density:
    title: Objects a frame
    by_density: true
    rows:
      As configured:
