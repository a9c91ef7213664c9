"""Sources of frames, MOTChallenge files, drawing and video output."""
