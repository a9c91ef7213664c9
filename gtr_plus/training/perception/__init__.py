"""Where a config's boxes and appearance features come from, in training and in tracking."""
