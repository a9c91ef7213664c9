"""Which boxes are reported: online, with look-ahead, and offline."""
