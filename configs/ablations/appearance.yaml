# The thesis's own kind of model, with RoI features and no geometry. For configs/small/mqtformer.yaml.
seeds: [1, 2, 3]
tables:
  appearance:
    title: On RoI features
    rows:
      MQTFormer:
      1 query: {train: {MODEL.ASSOCIATION.QUERIES: 1}}
      CBAM in the encoder: {train: {MODEL.ASSOCIATION.ENCODER_CBAM: true}}
      CBAM in both:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: true, MODEL.ASSOCIATION.DECODER_CBAM: true}
      Most recent queries: {test: {TRACKER.QUERY_CHOICE: recent}}
      Equal weights:
        test:
          MODEL.ASSOCIATION.SIMILARITY_WEIGHT: false
          MODEL.ASSOCIATION.CONFIDENCE_WEIGHT: false
          MODEL.ASSOCIATION.MOTION_WEIGHT: false
