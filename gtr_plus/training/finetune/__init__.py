"""`gtr-plus train`: fits a model to a folder of labelled sequences."""
