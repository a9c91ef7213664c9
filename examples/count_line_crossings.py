"""Count what crosses a vertical line, with supervision."""

import argparse

import supervision as sv

from gtr_plus import track

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="a video, a folder or a camera")
parser.add_argument("x", type=int, help="the line's place, in pixels from the left")
parser.add_argument("--detections", help="a detection file, in place of YOLOv8n")
args = parser.parse_args()

line = sv.LineZone(sv.Point(args.x, 20_000), sv.Point(args.x, -20_000), [sv.Position.CENTER])
for result in track(args.source, detections=args.detections):
    line.trigger(sv.Detections(result.boxes, class_id=result.classes, tracker_id=result.ids))
print(f"{line.out_count} to the right, {line.in_count} to the left")
