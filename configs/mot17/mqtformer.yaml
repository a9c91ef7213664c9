_BASE_: [../systems/mqtformer.yaml, base_yolo.yaml]
OUTPUT_DIR: output/mot17/mqtformer
