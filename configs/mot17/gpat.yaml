_BASE_: [../systems/gpat.yaml, base_yolo.yaml]
OUTPUT_DIR: output/mot17/gpat
