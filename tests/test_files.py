from contextlib import suppress

import numpy as np
import pytest
import torch
from helpers import SIZE, assert_same_tracks, run, walkers, write_sequence

from gtr_plus import InputError, Tracker, result_files, track
from gtr_plus.checkpoint import SHIPPED_WEIGHTS, load_checkpoint
from gtr_plus.checkpoint.archives import read_archive, write_archive
from gtr_plus.detectors import load_detector
from gtr_plus.io.formats import mot

CLEAN = "1,-1,10.5,20,30,40,0.9,-1,-1,-1\n2,-1,11.5,21,30,40,0.8,-1,-1,-1\n"


def saved(folder, text, name="det.txt"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",-1,-1,-1", ""),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "".join(reversed(CLEAN.splitlines(True))),
        "Frame,ID,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN,
        "My detections\n# exported\nframe,id,x,y,w,h,score\n" + CLEAN,
        "frame,id,x,y,w,h,score\n,,px,px,px,px,\n" + CLEAN,
        "frame,id,x,y,w,h,score,note\n" + CLEAN.replace("-1,-1,-1", '"two\nlines"'),
        CLEAN.replace("1,-1,1", '"1.0",-1.0,1'),
        "id,frame,h,w,y,x,score\n-1,1,40,30,20,10.5,0.9\n-1,2,40,30,21,11.5,0.8",
        "frame,id,x,y,w,h,class,score\n1,0,10.5,20,30,40,0,0.9\n2,0,11.5,21,30,40,1,0.8",
        ",label,conf,frame_id,track_id,left,top,width,height\n"
        "0,car,0.9,1,-1,10.5,20,30,40\n1,car,0.8,2,-1,11.5,21,30,40",
        "z,y,x,conf,bb_height,bb_width,bb_top,bb_left,id,frame\n"
        + "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    ],
)
def test_detections_read_alike_however_they_were_saved(tmp_path, text):
    rows = mot.read_boxes(saved(tmp_path, text))
    assert rows.frames.tolist() == [1, 2]
    assert rows.boxes.tolist() == [[10.5, 20, 40.5, 60], [11.5, 21, 41.5, 61]]
    assert rows.scores.tolist() == [0.9, 0.8]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3,-1,1,2,3", "columns"),
        ("3,-1,1,2,3,4,0.", "columns"),
        ("3,-1,one,2,3,4,1,-1,-1,-1", "one"),
        ("0,-1,1,2,3,4,1,-1,-1,-1", "frame"),
        ("1e12,-1,1,2,3,4,1,-1,-1,-1", "frame"),
        ("3,-1,1,2,3,4,2.5,-1,-1,-1", "score"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"det.txt, line 3.*{cause}"):
        mot.read_boxes(saved(tmp_path, CLEAN + line))


@pytest.mark.parametrize(
    "header",
    [
        "frame,id,x1,y1,x2,h,score",
        "frame,id,cx,y,w,h,score",
        "id,frame,x,y,w,h,certainty",
        "id,frame,x,y,w,h,score,conf",
    ],
)
def test_a_header_that_tells_of_other_columns_is_refused(tmp_path, header):
    with pytest.raises(InputError, match="is headed"):
        mot.read_boxes(saved(tmp_path, f"{header}\n{CLEAN}"))


def test_ground_truth_is_read_by_its_header(tmp_path):
    text = "id,frame,x,y,w,h,visibility,class\n7,2,1,2,3,4,0.5,8\n"
    truth = mot.read_ground_truth(saved(tmp_path, text), 2)
    columns = truth.frames, truth.ids, truth.scores, truth.classes, truth.visibility
    assert np.concatenate(columns).tolist() == [2, 7, 1, 8, 0.5]
    with pytest.raises(InputError, match=r"line 3.*too few"):
        mot.read_ground_truth(saved(tmp_path, f"{text}7,1,1,2,3"), 2)


def test_a_file_of_normalised_boxes_is_refused(tmp_path):
    sequence = write_sequence(tmp_path / "a", walkers(3) / np.tile(SIZE, 2))
    with pytest.raises(InputError, match=r"det.txt.*normalised"):
        track(sequence, detections="det")


@pytest.mark.parametrize("ending", ["1,1,0.5", "1,-1,-1,-1", "1,4.48,5.5,0", "1"])
def test_both_layouts_of_ground_truth_give_targets(tmp_path, ending):
    truth = mot.read_ground_truth(saved(tmp_path, f"1,0,1,2,3,4,{ending}\n"), 1)
    assert (truth.classes.tolist(), truth.scores.tolist()) == ([1], [1])


@pytest.mark.parametrize("row", ["1,1,1,2,3,4,1,1,1", "9,1,1,2,3,4,1,1,1", "2,1,1,2,3,4,1,1.5,1"])
def test_bad_ground_truth_is_named(tmp_path, row):
    with pytest.raises(InputError, match="line 2"):
        mot.read_ground_truth(saved(tmp_path, f"1,1,1,2,3,4,1,1,1\n{row}\n"), 5)


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), ("1;1;1.055;2;3;4;1;1;0,5", "1.055")])
def test_empty_or_ambiguous_ground_truth_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        mot.read_ground_truth(saved(tmp_path, text), 5)


def test_sequence_info_ignores_case_and_spacing(tmp_path):
    text = (
        "\ufeff[sequence]\r\n FRAMERATE = 12.5\r\nseqlength: 9 ; all\r\n  imWidth=4\r\nimHeight=3"
    )
    saved(tmp_path, text, "seqinfo.ini")
    assert mot.read_sequence_info(tmp_path) == mot.SequenceInfo(12.5, (4, 3), 9)


def test_a_checkpoint_carries_its_settings(tmp_path):
    content = torch.load(SHIPPED_WEIGHTS)
    content["gtr_plus"]["tracker"]["window"] = 7
    torch.save(content, tmp_path / "a.pth")
    tracker = Tracker(weights=tmp_path / "a.pth")
    assert tracker.settings.window == 7
    assert_same_tracks(run(tracker, walkers()), run(Tracker(window=7), walkers()))
    assert SHIPPED_WEIGHTS.stat().st_size < 5e6


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_saved_tracker_runs_no_code_and_must_fit_its_settings(tmp_path):
    run(tracker := Tracker(), walkers(3))
    tracker.save(path := tmp_path / "a.pth")
    good = read_archive(path)
    other_window = good["gtr_plus"] | {"tracker": good["gtr_plus"]["tracker"] | {"window": 50}}
    trap = Trap(tmp_path / "ran")
    for write in (
        lambda: torch.save(torch.load(SHIPPED_WEIGHTS) | {"state": trap}, path),
        lambda: write_archive(path, good | {"state": np.array(trap)}),
        lambda: write_archive(path, good | {"state": None}),
        lambda: write_archive(path, good | {"gtr_plus": other_window}),
    ):
        write()
        with pytest.raises(InputError, match=r"a\.pth"):
            Tracker.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_detector_file_runs_no_code(tmp_path):
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="not an Ultralytics checkpoint"):
        load_detector(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_foreign_damaged_and_future_checkpoints_are_refused(tmp_path):
    good = torch.load(SHIPPED_WEIGHTS)
    for content in (
        {"model": {"backbone.weight": torch.zeros(1)}},
        torch.zeros(2),
        {**good, "model": dict(list(good["model"].items())[1:])},
        {**good, "gtr_plus": {**good["gtr_plus"], "format": 99}},
        {**good, "extra": Trap(tmp_path / "ran")},
    ):
        torch.save(content, tmp_path / "a.pth")
        with pytest.raises(InputError, match=r"a\.pth"):
            load_checkpoint(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "a.pth").write_bytes(np.fromfile(SHIPPED_WEIGHTS, np.uint8, 5000))
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(tmp_path / "a.pth")


@pytest.mark.parametrize(
    ("header", "cells", "classes", "names"),
    [
        ("class_id", ("2", "0"), [2, 0], {}),
        ("Label", ("truck", "car"), [1, 0], {0: "car", 1: "truck"}),
        ("class,name,note", ('7,"bus, red",a b', "0,'=sum,"), [7, 0], {7: "bus, red", 0: "=sum"}),
    ],
)
def test_a_header_s_classes_are_read(tmp_path, header, cells, classes, names):
    rows = "".join(f"{n},10,20,30,40,0.9,{cell}\n" for n, cell in enumerate(cells, 1))
    found, named = mot.read_detection_file(saved(tmp_path, f"frame,x,y,w,h,score,{header}\n{rows}"))
    assert (found.classes.tolist(), named, found.scores.tolist()) == (classes, names, [0.9, 0.9])


def test_our_own_csv_reads_back_with_its_classes(tmp_path):
    sequence = write_sequence(tmp_path / "a", walkers(12, 2))
    rows = (sequence / "det/det.txt").read_text().replace("-1,-1,-1", "5,wild goose")
    saved(sequence / "det", f"frame,id,x,y,w,h,score,class_id,class_name\n{rows}")
    with result_files(path := tmp_path / "a.csv") as write:
        for result in track(sequence, detections="det"):
            write(result)
    *_, last = track(sequence, detections=path)
    assert (last.classes.tolist(), last.names) == ([5, 5], {5: "wild goose"})


@pytest.mark.parametrize("ending", ["0.9,0", "0.9,2", "0.9"])
def test_rows_with_no_id_column_and_no_header_are_refused(tmp_path, ending):
    with pytest.raises(InputError, match=r"id column.*header"):
        mot.read_boxes(saved(tmp_path, f"1,10,20,30,40,{ending}\n2,11,20,30,40,{ending}\n"))


def test_ground_truth_may_name_its_classes(tmp_path):
    text = "frame,id,x,y,w,h,label\n1,1,1,2,3,4,dog\n1,2,5,6,7,8,cat\n"
    truth = mot.read_ground_truth(saved(tmp_path, text))
    assert (truth.classes.tolist(), truth.targets.all()) == ([1, 0], True)


def test_damage_anywhere_in_a_stored_file_is_noticed_or_harmless(tmp_path):
    run(tracker := Tracker(), walkers(3))
    tracker.save(path := tmp_path / "a.pth")
    sound, expected = path.read_bytes(), run(tracker, walkers(3))
    for start in range(0, len(sound), len(sound) // 40):
        path.write_bytes(sound[:start] + bytes(64) + sound[start + 64 :])
        with suppress(InputError):
            results = run(Tracker.load(path), walkers(3))
            np.testing.assert_equal([t.columns() for t in results], [t.columns() for t in expected])


def test_tensors_are_read_as_pytorch_reads_them(tmp_path):
    grid = torch.arange(24.0).reshape(4, 6)
    tensors = [
        grid,
        grid.T,
        grid[1:, ::2],
        grid[:0],
        grid[2, 3],
        grid > 5,
        grid.half(),
        grid.long(),
    ]
    torch.save({"all": tensors}, tmp_path / "a.pth")
    for array, tensor in zip(read_archive(tmp_path / "a.pth")["all"], tensors, strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)
