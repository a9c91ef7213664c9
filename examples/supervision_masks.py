"""Give ids to supervision's Detections, and keep their masks and data. The boxes are made up."""

import numpy as np
import supervision as sv

from gtr_plus import Tracker

tracker = Tracker(fps=30, frame_size=(320, 240))
for frame in range(10):
    boxes = np.array([[20, 50, 60, 150], [200, 60, 230, 140]]) + frame
    masks, names = sv.xyxy_to_mask(boxes, (320, 240)), np.array(["adult", "child"])
    detections = sv.Detections(boxes, masks, np.array([0.9, 0.8]), data={"class_name": names})
    tracked = tracker.update(detections).apply_to(detections)

for _box, mask, _score, _class, track_id, data in tracked:
    assert mask is not None
    print(f"track {track_id}: {data['class_name']}, {mask.sum()} pixels")
