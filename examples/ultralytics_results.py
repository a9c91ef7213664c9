"""Track the Results of an Ultralytics model, with their masks, keypoints or oriented boxes."""

import argparse
import os

os.environ["YOLO_OFFLINE"] = "1"  # or Ultralytics sends analytics

from ultralytics import YOLO
from ultralytics.engine.results import Results

from gtr_plus import Tracker

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("video")
parser.add_argument("weights", help="a file such as yolov8n.pt or yolov8n-seg.pt")
parser.add_argument("--fps", type=float, default=30)
args = parser.parse_args()

tracker = Tracker(fps=args.fps)
# Weak boxes help the tracker, and Ultralytics drops those under 0.25 by default.
for results in YOLO(args.weights).predict(args.video, stream=True, conf=0.05, verbose=False):
    assert isinstance(results, Results)
    tracked = tracker.update(results).apply_to(results)
    print(", ".join(f"{row['name']} {row['track_id']}" for row in tracked.summary()))
