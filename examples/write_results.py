"""Write tracks as CSV, as JSON Lines and for CVAT, while using them."""

import argparse

from gtr_plus import result_files, track

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", help="a video or a folder")
parser.add_argument("stem", help="the files' path, without a suffix")
parser.add_argument("--detections", help="a detection file, in place of YOLOv8n")
args = parser.parse_args()

ids: set[int] = set()
with result_files(f"{args.stem}.csv", f"{args.stem}.jsonl", f"{args.stem}.xml") as write:
    for result in track(args.source, detections=args.detections):
        write(result)
        ids.update(result.ids.tolist())
print(f"{len(ids)} tracks")
