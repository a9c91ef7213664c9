"""Trains and scores the variants of a config, and reports what each is worth."""
