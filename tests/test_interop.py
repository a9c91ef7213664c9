import gc
import weakref
from importlib import import_module

import numpy as np
import pytest
import supervision as sv
import torch
from detectron2.structures import BitMasks, Boxes, Instances, RotatedBoxes
from helpers import SIZE, assert_same_tracks, render, walkers

from gtr_plus import InputError, Tracker
from gtr_plus.detectors.yolo.library import import_ultralytics

IMAGE = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)


def masks_of(tags):
    return np.arange(16).reshape(1, 4, 4) <= tags[:, None, None]


def results(image=IMAGE, **fields):
    import_ultralytics()
    return import_module("ultralytics.engine.results").Results(
        image, "a.jpg", {0: "a", 1: "b"}, **fields
    )


def rows_of(*columns):
    return torch.from_numpy(np.column_stack(columns)).float()


def centred(boxes):
    """As if turned by a right angle."""
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2])[:, ::-1]])


# Each kind makes an object whose fields all hold `tags`, and reads back ids and each field's tags.
class Supervision:
    def make(boxes, scores, tags):
        data = {"array": tags, "list": tags.tolist()}
        return sv.Detections(boxes, masks_of(tags), scores, tags % 2, tags + 70, data, {"a": 1})

    def read(found):
        assert found.metadata == {"a": 1}
        return found.tracker_id, [found.mask.sum((1, 2)) - 1, found["array"], found["list"]]

    def plain(found):
        assert found.mask is None and not found.data
        return found.tracker_id, found.xyxy, found.confidence, found.class_id


class Ultralytics:
    def make(boxes, scores, tags):
        points = torch.from_numpy(tags).float().reshape(-1, 1, 1).expand(-1, 17, 3)
        masks = torch.from_numpy(masks_of(tags))
        return results(boxes=rows_of(boxes, scores, tags % 2), masks=masks, keypoints=points)

    def read(found):
        return found.boxes.id, [found.masks.data.sum((1, 2)) - 1, found.keypoints.data[:, 5, 0]]

    def plain(found):
        assert found.masks is found.keypoints is found.obb is None
        return found.boxes.id, found.boxes.xyxy, found.boxes.conf, found.boxes.cls


class UltralyticsArraysWithIds(Ultralytics):
    def make(boxes, scores, tags):
        found = Ultralytics.make(boxes, scores, tags)
        found.update(boxes=rows_of(boxes, tags + 70, scores, tags % 2))
        return found.numpy()


class UltralyticsOriented(Ultralytics):
    def make(boxes, scores, tags):
        return results(obb=rows_of(centred(boxes), np.pi / 2 + tags * 1e-6, scores, tags % 2))

    def read(found):
        assert found.boxes is None
        return found.obb.id, [((found.obb.xywhr[:, 4] - np.pi / 2) * 1e6).round()]


class Detectron2:
    def make(boxes, scores, tags):
        fields = {"pred_masks": BitMasks(masks_of(tags)), "array": tags, "list": tags.tolist()}
        fields |= {"scores": torch.tensor(scores), "pred_classes": torch.tensor(tags % 2)}
        return Instances(SIZE[::-1], pred_boxes=Boxes(torch.tensor(boxes)), **fields)

    def read(found):
        return found.track_ids, [found.pred_masks.tensor.sum((1, 2)) - 1, found.array, found.list]

    def plain(found):
        assert len(found.get_fields()) == 4 and found.image_size == SIZE[::-1]
        return found.track_ids, found.pred_boxes.tensor, found.scores, found.pred_classes


class Detectron2Rotated(Detectron2):
    def make(boxes, scores, tags):
        found = Detectron2.make(boxes, scores, tags)
        found.pred_boxes = RotatedBoxes(rows_of(centred(boxes), np.full(len(boxes), 90)))
        return found


KINDS = [Supervision, Ultralytics, UltralyticsArraysWithIds, UltralyticsOriented]
KINDS += [Detectron2, Detectron2Rotated]


def scene():
    """Rows in any order, one too weak to track, and frames with some objects, one or none."""
    random = np.random.default_rng(0)
    for frame, boxes in enumerate(walkers(22, count=5)):
        tags = random.permutation({0: [], 16: [0, 1, 4], 18: [2], 20: []}.get(frame, range(5)))
        tags = tags.astype(int)
        yield boxes[tags], np.where(tags == 4, 0.01, 0.9 - tags / 100), tags


@pytest.mark.parametrize("kind", KINDS)
def test_objects_are_tracked_as_arrays_are_and_every_field_stays_with_its_track(kind):
    options = {"pixels": False, "camera_compensation": False}
    tracker = Tracker(frame_size=SIZE if kind is Supervision else None, **options)
    plain, injected, owners = Tracker(frame_size=SIZE, **options), 0, set()
    for boxes, scores, tags in scene():
        given = kind.make(boxes, scores, tags)
        before = repr(given), repr(getattr(given, "boxes", None))
        tracks = tracker.update(given)
        assert_same_tracks([tracks], [plain.update(boxes, scores, tags % 2)], atol=0.01)
        seen = tracks.detection_index >= 0
        ids, fields = kind.read(tracks.apply_to(given))
        assert ids.tolist() == tracks.ids[seen].tolist()
        for values in fields:
            assert np.asarray(values).tolist() == tags[tracks.detection_index[seen]].tolist()
        for found, column in zip(
            kind.plain(tracks.boxes_like(given)), tracks.columns()[:4], strict=True
        ):
            np.testing.assert_allclose(found, column, rtol=1e-6)
        assert (repr(given), repr(getattr(given, "boxes", None))) == before
        injected += (~seen).sum()
        owners |= set(zip(ids.tolist(), np.asarray(fields[0]).tolist(), strict=True))
    assert injected and len(owners) == 4


def test_results_bring_their_image_unless_a_frame_is_given():
    boxes, rest = walkers(8), ([0.9] * 4, [0] * 4)
    own, small, plain, plain_small = (Tracker() for _ in range(4))
    plain_small.frame_size = SIZE
    for found, image in zip(boxes, render(boxes), strict=True):
        given, half = results(image, boxes=rows_of(found, *rest)), image[::2, ::2]
        tracks = own.update(given), small.update(given, frame=half)
        expected = plain.update(found, *rest, image), plain_small.update(found, *rest, half)
        assert_same_tracks(tracks, expected, atol=0.01)
    assert own.camera_motion is not None
    assert len(Tracker().update(results(IMAGE / 255, boxes=rows_of(found, *rest)))) == 4


def test_missing_scores_and_classes_are_not_made_up():
    boxes = walkers(1)[0]
    given = sv.Detections(boxes)
    tracked = Tracker().update(given).apply_to(given)
    assert len(tracked) == 4 and tracked.confidence is tracked.class_id is None
    given = Instances(SIZE[::-1], pred_boxes=Boxes(torch.tensor(boxes)))
    tracked = Tracker().update(given).apply_to(given)
    assert len(tracked) == 4 and tracked.get_fields().keys() == {"pred_boxes", "track_ids"}
    for empty in (sv.Detections.empty(), Instances(SIZE[::-1])):
        tracks = Tracker().update(empty)
        assert len(tracks.apply_to(empty)) == len(tracks.boxes_like(empty)) == 0


def test_large_ids_survive_half_precision():
    given = results(boxes=rows_of(walkers(1)[0], [0.9] * 4, [0] * 4).half())
    tracks = Tracker().update(given)
    tracks.ids[:] += 5000
    assert tracks.apply_to(given).boxes.id.tolist() == [5001, 5002, 5003, 5004]


def test_tracks_convert_back_only_to_what_was_tracked_and_do_not_hold_on_to_it():
    given = Supervision.make(walkers(1)[0], np.full(4, 0.9), np.arange(4))
    tracks = Tracker().update(given)
    assert tracks.select(tracks.ids > 2).apply_to(given).tracker_id.tolist() == [3, 4]
    for other in (given[::-1], given[:3], given.xyxy):
        with pytest.raises(InputError, match="not the detections that were tracked"):
            tracks.apply_to(other)
    with pytest.raises(InputError, match="convert back"):
        Tracker().update(given.xyxy, given.confidence).apply_to(given)
    masks, given = weakref.ref(given.mask), None
    gc.collect(0)
    assert masks() is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda: [[results(boxes=torch.zeros(0, 6))]], "one frame's"),
        (lambda: [{"instances": Instances((9, 9))}], "one dict"),
        (lambda: [np.zeros((1, 4))], "boxes and scores"),
        (lambda: [sv.Detections.empty(), IMAGE], "frame="),
        (lambda: [results(probs=torch.ones(2))], "no boxes"),
        (lambda: [Instances((9, 9), gt_boxes=Boxes(torch.ones(1, 4)))], "no pred_boxes"),
    ],
)
def test_likely_mistakes_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Tracker().update(*arguments())
