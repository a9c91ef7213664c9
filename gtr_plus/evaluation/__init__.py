"""Scores any tracker's results, finds its mistakes, and reports them."""
