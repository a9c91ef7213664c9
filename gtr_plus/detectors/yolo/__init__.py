"""Ultralytics' models: fast paths for upright boxes, and its own predictor for the rest."""
