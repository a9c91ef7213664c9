"""Procedural scenes: ground truth that comes from no footage."""
