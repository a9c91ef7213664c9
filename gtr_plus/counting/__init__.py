"""Crossings of lines and visits to zones, from tracks."""
