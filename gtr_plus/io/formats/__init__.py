"""Files of detections, labels and results."""
