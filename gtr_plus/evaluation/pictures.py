"""Draws each mistake as a strip of frames: the truth in white, and the tracks in their colours."""

from collections.abc import Iterable, Sequence
from itertools import islice

import cv2
import numpy as np

from gtr_plus.evaluation.mistakes import Mistake
from gtr_plus.evaluation.scoring import Finding, Scene
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.io.frames import Frame
from gtr_plus.io.sequences import LabelledSequence
from gtr_plus.io.sources.opening import read_image
from gtr_plus.io.visualization import Colour, draw_label, make_label, track_colour

PANEL = 320  # pixels
LABEL_HEIGHT, LABEL_SCALE = 20, 0.6
CONTEXT_SECONDS = 0.4
SWITCH_VIEW, FALSE_TRACK_VIEW = 1.6, 3.0  # times the size of the boxes
WHITE, GREY, BLANK = (255, 255, 255), (130, 130, 130), (45, 45, 45)


def draw_findings(scene: Scene, findings: Iterable[Finding]) -> dict[Finding, np.ndarray]:
    """A BGR image for each of those that are in this scene. With no frames, its ground is plain."""
    if not (own := [finding for finding in findings if finding.scene is scene]):
        return {}
    context = max(round(CONTEXT_SECONDS * scene.sequence.fps), 1)
    wanted = np.array([_panel_frames(f, context) for f in own], int).clip(1, scene.length)
    strips = np.full((len(own), 4, PANEL, PANEL, 3), BLANK, np.uint8)
    views = [
        [_view(finding, n) for n in numbers] for finding, numbers in zip(own, wanted, strict=True)
    ]
    for number, frame in _read_frames(scene.sequence, set(wanted.ravel().tolist())):
        for index, place in np.argwhere(wanted == number):
            strips[index, place] = cv2.warpAffine(
                frame.image(), views[index][place], (PANEL, PANEL)
            )
    for (index, place), number in np.ndenumerate(wanted):
        panel, (_, run, mistake) = strips[index, place], own[index]
        truth, results = scene.truth.at(number), scene.results[run].at(number)
        _draw_boxes(panel, views[index][place], mistake, truth, results)
        _draw_label(panel, f"frame {number}", (0, 0), WHITE)
        panel[:, -2:] = 0
    return {finding: np.hstack(list(strip)) for finding, strip in zip(own, strips, strict=True)}


def _read_frames(sequence: LabelledSequence, numbers: set[int]) -> Iterable[tuple[int, Frame]]:
    if not (sequence.frames and sequence.source):
        return ()
    if sequence.frames.is_dir():
        files = enumerate(sequence.source.files, 1)
        return ((n, Frame.still(read_image(file))) for n, file in files if n in numbers)
    frames = islice(sequence.source.frames(), max(numbers))
    return ((frame.number, frame) for frame in frames if frame.number in numbers)


def _panel_frames(finding: Finding, context: int) -> Sequence[int]:
    mistake = finding.mistake
    if mistake.object_id is None:
        frames = _subject(finding).frames
        return frames[np.linspace(0, len(frames) - 1, 4).round().astype(int)].tolist()
    return [mistake.before - context, mistake.before, mistake.after, mistake.after + context]


def _subject(finding: Finding) -> BoxRows:
    """The boxes of the object during a switch, or of a false track."""
    scene, run, mistake = finding
    rows, wanted = scene.truth, mistake.object_id
    if wanted is None:
        rows, wanted = scene.results[run], mistake.track_ids[0]
    during = (rows.frames >= mistake.before) & (rows.frames <= mistake.after)
    return rows[during & (rows.ids == wanted)]


def _view(finding: Finding, frame: int) -> np.ndarray:
    """The 2x3 transform from the frame to a panel. It follows a false track, which may go far."""
    rows, margin = _subject(finding), SWITCH_VIEW
    if finding.mistake.object_id is None:
        rows, margin = rows.at(frame), FALSE_TRACK_VIEW
    low, high = rows.boxes[:, :2].min(0), rows.boxes[:, 2:].max(0)
    scale = PANEL / (margin * max((high - low).max(), 1))
    return np.column_stack([scale * np.eye(2), PANEL / 2 - scale * (low + high) / 2])


def _draw_boxes(
    panel: np.ndarray, view: np.ndarray, mistake: Mistake, truth: BoxRows, results: BoxRows
) -> None:
    def corners(rows: BoxRows) -> list[list[int]]:
        boxes = rows.boxes * view[0, 0] + np.tile(view[:, 2], 2)
        return np.nan_to_num(boxes).clip(-PANEL, 2 * PANEL).round().astype(int).tolist()

    for person, box in zip(truth.ids, corners(truth), strict=True):
        shade, thickness = (WHITE, 2) if person == mistake.object_id else (GREY, 1)
        cv2.rectangle(panel, box[:2], box[2:], shade, thickness)
    involved = results[np.isin(results.ids, mistake.track_ids)]
    for track, box in zip(involved.ids.tolist(), corners(involved), strict=True):
        if min(box[2:]) < 0 or max(box[:2]) > PANEL:
            continue
        colour = track_colour(track)
        cv2.rectangle(panel, box[:2], box[2:], colour, 2)
        is_new = track == mistake.track_ids[-1]  # at its foot, as the two boxes may coincide
        corner = box[0], box[3] if is_new else box[1] - LABEL_HEIGHT
        _draw_label(panel, str(track), corner, colour)


def _draw_label(panel: np.ndarray, text: str, corner: tuple[int, int], colour: Colour) -> None:
    label = make_label(text, LABEL_SCALE)
    draw_label(panel, label, np.clip(corner, 0, np.subtract(PANEL, label.size)).tolist(), colour)
