_BASE_: [../systems/gpat.yaml, base.yaml]
OUTPUT_DIR: output/small/gpat
