# The best forms of CBAM and of fusion in study.yaml, and neither, on seeds that did not choose them.
seeds: [4, 5, 6, 7, 8]
tables:
  rematch:
    title: The best forms, on new seeds
    rows:
      As configured:
      No CBAM:
        train: {MODEL.ASSOCIATION.ENCODER_CBAM: false, MODEL.ASSOCIATION.DECODER_CBAM: false}
      CBAM in the scorer too: {train: {MODEL.ASSOCIATION.SCORER_CBAM: true}}
      1 query: {train: {MODEL.ASSOCIATION.QUERIES: 1}}
      Weights on the feature: {train: {MODEL.ASSOCIATION.WEIGHTS_ACT_ON: feature}}
