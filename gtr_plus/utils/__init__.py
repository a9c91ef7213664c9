"""Helpers that know nothing of tracking."""
