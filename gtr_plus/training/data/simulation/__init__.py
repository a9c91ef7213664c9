"""Made-up detections, embeddings and pictures for any ground truth."""
