_BASE_: [../systems/mqtformer.yaml, base.yaml]
OUTPUT_DIR: output/small/mqtformer
