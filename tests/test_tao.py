import json

import numpy as np
import pytest
from detectron2.data import MetadataCatalog

from gtr_plus import FrameResult
from gtr_plus.detectors import DetectorOutput
from gtr_plus.training.data.tao import load_tao
from gtr_plus.training.evaluators.tao import TAOEvaluator, classify_tracks

BALL, BOX = 41, 139
NAMES = {0: "ball", 1: "box", 2: "unicorn"}


def place(slot):
    return [100.0 * slot, 0, 100.0 * slot + 50, 50]


def frame(*tracks):
    """Each track is (id, slot, {class: score})."""
    copies = [
        (place(slot), score, label) for _, slot, scores in tracks for label, score in scores.items()
    ]
    boxes, scores, labels = (np.array([copy[part] for copy in copies]) for part in range(3))
    rows = np.cumsum([0] + [len(scores) for *_, scores in tracks])[:-1]
    ids, found = np.array([track[0] for track in tracks]), DetectorOutput(boxes, scores, labels)
    columns = ids, boxes[rows], scores[rows], labels[rows], rows, scores[rows]
    return FrameResult(*columns, 1, 0, NAMES, (9, 9), found, None, None)


def evaluate(root, videos, results):
    """Each video is (true tracks as (slot, category), negative ones, not exhaustive ones)."""
    content = {key: [] for key in ("videos", "images", "annotations", "tracks")}
    content["categories"] = [
        {"id": BALL, "name": "ball", "synset": "ball.n.06"},
        {"id": BOX, "name": "box", "synset": "box.n.01"},
    ]
    for video, (tracks, negative, partial) in enumerate(videos):
        federated = {"neg_category_ids": negative, "not_exhaustive_category_ids": partial}
        content["videos"].append({"id": video, "name": f"val/{video}"} | federated)
        for slot, category in tracks:
            content["tracks"].append(
                {"id": 10 * video + slot, "video_id": video, "category_id": category}
            )
        for image in range(4 * video, 4 * video + 4):
            content["images"].append(
                {"id": image, "video_id": video, "frame_index": 30 * image, "file_name": "a"}
            )
            content["annotations"] += [
                {"image_id": image, "video_id": video, "category_id": category}
                | {"track_id": 10 * video + slot, "bbox": [100 * slot, 0, 50, 50]}
                for slot, category in tracks
            ]
    (root / "TAO/annotations").mkdir(parents=True)
    (root / "TAO/annotations/validation.json").write_text(json.dumps(content))
    records, evaluator = load_tao(root, "val", "made_up"), TAOEvaluator("made_up", root)
    evaluator.process(records, results)
    figures = evaluator.evaluate()
    MetadataCatalog.remove("made_up")
    return figures


@pytest.mark.parametrize(
    ("second_video", "expected"),
    [
        (([(0, BOX)], [], []), 100),  # nobody looked for balls there, so the extra one is ignored
        (([(0, BOX)], [BALL], []), (50 + 100) / 2),  # it outranks the true ball: precision 1/2
        (([(0, BOX), (5, BALL)], [], [BALL]), (100 * 51 / 101 + 100) / 2),  # recall reaches 1/2
        (([(0, BOX), (5, BALL)], [], []), (50 * 51 / 101 + 100) / 2),  # and now precision is 1/2
    ],
)
def test_track_map_with_federated_labels(tmp_path, second_video, expected):
    results = [[frame((1, 0, {0: 0.6}))] * 4, [frame((1, 0, {1: 0.8}), (2, 1, {0: 0.9}))] * 4]
    figures = evaluate(tmp_path, [([(0, BALL)], [], []), second_video], results)
    assert figures["tracking"]["mAP50"] == pytest.approx(expected)


def test_a_broken_track_counts_only_at_a_low_overlap(tmp_path):
    results = [[frame((1, 0, {0: 0.9}))] * 3 + [frame((2, 0, {0: 0.5}))]]
    figures = evaluate(tmp_path, [([(0, BALL)], [], [])], results)["tracking"]
    # It covers three frames of four, which passes the thresholds below 0.75.
    assert figures["mAP50"] == pytest.approx(100)
    assert 50 - 1e-6 <= figures["mAP"] <= 60


def test_a_split_without_labels_gives_a_submission_with_unique_track_ids(tmp_path):
    assert evaluate(tmp_path, [([], [], [])] * 2, [[frame((1, 1, {1: 0.5}))] * 4] * 2) == {}
    rows = json.loads((tmp_path / "submission.json").read_text())
    assert [row["track_id"] for row in rows] == [1] * 4 + [2] * 4
    expected = {"image_id": 7, "video_id": 1, "category_id": BOX, "track_id": 2, "score": 0.5}
    assert rows[-1] == expected | {"bbox": [100, 0, 50, 50]}


def test_class_scores_are_averaged_over_a_track():
    frames = [
        frame((1, 0, scores)) for scores in ({0: 0.5, 1: 0.4}, {0: 0.5, 1: 0.4}, {1: 0.4, 2: 0.9})
    ]
    (result,) = classify_tracks(frames, {0: BALL, 1: BOX}).values()
    assert result == {"category_id": BOX, "score": pytest.approx(0.4)}
