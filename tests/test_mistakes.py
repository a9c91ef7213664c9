from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import python, render, walkers, write_sequence, write_video
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus.evaluation.metrics import COMBINED, count_sequence, summarise
from gtr_plus.evaluation.mistakes import Mistake
from gtr_plus.evaluation.scoring import ScoredRun
from gtr_plus.io.formats.mot import BoxRows


def rows_of(scene):
    frames, ids = (a.ravel() + 1 for a in np.indices(scene.shape[:2]))
    ones = np.ones(len(ids))
    return BoxRows(frames, ids, scene.reshape(-1, 4), ones, ones.astype(int), ones)


def find_mistakes(truth, results):
    return ScoredRun.of(truth, results).mistakes


def flawed(truth):
    ids, boxes = truth.ids.copy(), truth.boxes.copy()
    swapped = (truth.frames > 20) & (truth.frames <= 25) & (ids <= 2)
    ids[swapped] = 3 - ids[swapped]
    ids[(truth.ids == 3) & (truth.frames > 28)] = 9
    boxes[truth.ids == 4] += (0, 150, 0, 150)
    return replace(truth, ids=ids, boxes=boxes)


def test_each_kind_is_found_with_its_cost():
    truth = rows_of(walkers())
    found = find_mistakes(truth, flawed(truth))
    assert found[:2] == [
        Mistake("false", 40, 1, 40, None, (4,)),
        Mistake("break", 12, 28, 29, 3, (3, 9)),
    ]
    assert sorted((m.kind, m.cost, m.after) for m in found[2:]) == (
        [("return", 5, 26)] * 2 + [("swap", 5, 21)] * 2
    )


@pytest.mark.parametrize("passing", [[10], [10, 10, 11]])
def test_a_switch_by_way_of_brief_ids_costs_what_a_direct_one_does(passing):
    truth = rows_of(walkers(60, 1))
    ids = np.array([1] * 30 + passing + [13] * (30 - len(passing)))
    worst, *rest = find_mistakes(truth, replace(truth, ids=ids))
    assert worst == Mistake("break", 30 - len(passing), 30, 31 + len(passing), 1, (1, 13))
    assert max(mistake.cost for mistake in rest) <= 2


@given(st.integers(0, 10**6))
def test_the_switches_are_those_that_trackeval_counts(seed):
    random = np.random.default_rng(seed)
    corners = random.normal(0, 4, (15, 5, 2)).cumsum(0) + random.uniform(0, 40, (5, 2))
    truth = rows_of(np.concatenate([corners, corners + 40], 2))
    results = replace(truth, boxes=truth.boxes + random.normal(0, 5, truth.boxes.shape))
    results = results[random.random(len(results)) < random.uniform(0.2, 1)]
    truth = replace(truth, classes=np.where(truth.ids == 5, 7, 1), scores=1.0 * (truth.ids != 5))
    expected = summarise({"a": count_sequence(truth, results)})[COMBINED]["IDSW"]
    assert sum(m.kind != "false" for m in find_mistakes(truth, results)) == expected


def test_the_command_lists_and_draws_the_costliest(tmp_path):
    folder = write_sequence(tmp_path / "set/walk é", scene := walkers())
    write_video(folder / "video.mp4", render(scene))
    rows = flawed(rows_of(scene))
    table = rows.frames, rows.ids, rows.boxes[:, :2], rows.boxes[:, 2:] - rows.boxes[:, :2]
    np.savetxt(tmp_path / "walk é.txt", np.column_stack(table), "%g", ",")
    options = "--top", 2, "--pictures", tmp_path / "out"
    done = python("tools/show_mistakes.py", tmp_path / "set", tmp_path, *options)
    assert "(3, 9)" in done.stdout.splitlines()[-1]
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == ["001-walk é-false.png", "002-walk é-break.png"]
    strip = cv2.imdecode(np.fromfile(files[1], np.uint8), cv2.IMREAD_COLOR)
    assert strip[160, 480].min() > 215  # the white walker is in the middle of a panel
