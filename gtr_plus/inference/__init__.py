"""From sources to tracks: loading the models, the pipeline's stages, and runs that write files."""
