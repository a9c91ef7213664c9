_BASE_: [../systems/mqtformer.yaml, base_backbone.yaml]
OUTPUT_DIR: output/quick/mqtformer
