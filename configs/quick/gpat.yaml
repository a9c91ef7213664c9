_BASE_: [../systems/gpat.yaml, base_backbone.yaml]
OUTPUT_DIR: output/quick/gpat
