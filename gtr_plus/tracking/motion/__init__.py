"""Where each track is expected next: Kalman filters, camera motion and other hypotheses."""
