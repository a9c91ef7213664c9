"""The rules around the model."""

import numpy as np
from helpers import SIZE, run, walkers

from gtr_plus import Tracker
from gtr_plus.tracking.features.queries import choose_queries
from gtr_plus.tracking.postprocess.acceptance import accept_boxes
from gtr_plus.tracking.state.table import append_rows, empty_table
from gtr_plus.tracking.state.updates import keep_answers


def reports(frames, report_margin=0.25):
    """Of one track at 10 frames a second. Each frame is (confidence, affinity, detected)."""
    table, track, answers = append_rows(empty_table(3, 1, (), 1), 1), np.array([0]), []
    for frame, values in enumerate(frames):
        confidence, *rest = (np.array([value]) for value in values)
        answer = accept_boxes(table, track, confidence, *rest, 7 + frame / 10, 0.45, report_margin)
        keep_answers(table, track, np.array([[0.0, 0, 1, 1]]), confidence, *answer)
        answers.append(int(answer.accepted.item()))
    return answers


def test_a_track_in_view_goes_on_with_less_than_it_needs_to_come_back():
    sure, weak, ambiguous = (0.9, 0.9, True), (0.35, 0.3, True), (0.95, 0.45, True)
    frames = [sure, weak, ambiguous, (0.25, 1.0, True), weak, ambiguous, sure]
    assert reports(frames) == [1, 1, 1, 0, 0, 0, 1]
    assert reports(frames, report_margin=0) == [1, 0, 1, 0, 0, 1, 1]
    assert reports([sure, (0.5, 1.0, False), (0.35, 1.0, False)]) == [1, 1, 0]


def test_a_fairly_sure_track_is_reported_after_a_while():
    fair, doubtful = (0.55, 1.0, True), (0.4, 1.0, True)
    assert reports([fair] * 5) == [0, 0, 0, 1, 1]
    assert reports([fair, fair, doubtful, fair, fair, fair]) == [0, 0, 0, 0, 0, 1]


def swaps_under_a_restless_model(**settings):
    """The model always prefers the other track's box."""
    tracker, boxes = Tracker(20, SIZE, **settings), [[100, 100, 140, 200], [125, 100, 165, 200]]
    run(tracker, [boxes] * 10)
    predict, last, swaps = tracker.model.predict, None, 0

    def contrary(graph):
        stays = np.abs(graph.pair_offsets[:, 2]).max(1) < 1e-3  # it is the track's last box
        return predict(graph)._replace(affinities=np.where(stays, 0.1, 0.8).astype(np.float32))

    tracker.model.predict = contrary
    for _ in range(30):
        tracker.update(boxes, [0.9, 0.8])
        left = tracker._core.table.history["state"][:2, 0, 0].argmin()
        swaps, last = swaps + (left != last), left
    return swaps


def test_calming_stops_two_tracks_from_swapping_on_every_frame():
    assert swaps_under_a_restless_model(calming=0) == 30
    assert 1 < swaps_under_a_restless_model() < 10


def test_queries_move_to_the_clearest_boxes():
    tracker = Tracker(20, SIZE)
    run(tracker, walkers(30, 1))
    table = tracker._core.table
    table.history["quality"][0] = 0.5
    assert choose_queries(table, 3, True, True).tolist() == [[0, 10, 21]]
    table.history["quality"][0, [4, 15]] = 0.9
    assert choose_queries(table, 3, True, True).tolist() == [[0, 4, 15]]
    assert choose_queries(table, 3, True, False).tolist() == [[0, 10, 21]]
    assert choose_queries(table, 3, False, False).tolist() == [[0, 1, 2]]
