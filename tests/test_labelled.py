import cv2
import numpy as np
import pytest
from helpers import SIZE, render, walkers, write_sequence, write_video

from gtr_plus import InputError
from gtr_plus.evaluation.metrics import (
    COMBINED,
    DENSITY_GROUPS,
    count_sequence,
    density_group,
    summarise,
)
from gtr_plus.io.formats import mot
from gtr_plus.io.sequences import find_labelled, footage_name

BOX = "10.5,20.0,30.0,40.0"


def cvat_export(folder, rows=f"1,1,{BOX},1,2,1.0\r\n3,1,{BOX},1,2,1.0\r\n", images=()):
    (folder / "gt").mkdir(parents=True)
    (folder / "img1").mkdir()
    (folder / "gt/gt.txt").write_text(rows)
    (folder / "gt/labels.txt").write_text("cat\ndog")
    for name in images:
        cv2.imencode(".png", np.zeros((48, 64, 3), np.uint8))[1].tofile(folder / "img1" / name)
    return folder


def facts(root):
    (found,) = find_labelled(root)
    return found.name, found.fps, found.size, found.length, found.frames


@pytest.mark.parametrize("root", [".", "a", "a/b/walk", "a/b/walk/gt", "a/b/walk/gt/gt.txt"])
def test_a_sequence_is_found_from_above_and_within(tmp_path, root):
    write_sequence(tmp_path / "a/b/walk", walkers(5))
    write_sequence(tmp_path / "a/__MACOSX/walk", walkers(5))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert facts(tmp_path / root) == ("walk", 20, SIZE, 5, None)


def test_equal_folder_names_are_told_apart(tmp_path):
    for name in ("x/day/cam", "y/day/cam", "night/Cam", "other"):
        write_sequence(tmp_path / name, walkers(2))
    names = [sequence.name for sequence in find_labelled(tmp_path)]
    assert names == ["night_Cam", "other", "x_day_cam", "y_day_cam"]
    assert [footage_name(name) for name in ("MOT17-02-SDP", "a-SDP")] == ["MOT17-02", "a-SDP"]


def test_a_cvat_export_takes_its_facts_from_what_it_has(tmp_path):
    bare = cvat_export(tmp_path / "bare")
    assert facts(bare) == ("bare", 30, None, 3, None)
    assert find_labelled(bare)[0].class_names == {1: "cat", 2: "dog"}
    full = cvat_export(tmp_path / "full", images=[f"frame_{n:06}.PNG" for n in range(4)])
    assert facts(full) == ("full", 30, (64, 48), 4, full / "img1")
    for video in (tmp_path / "bare.avi", bare / "My clip.MKV"):
        write_video(video, render(walkers(6)), fps=10)
        assert facts(bare) == ("bare", 10, SIZE, 6, video)
    write_video(bare / "other.mp4", render(walkers(2)))
    with pytest.raises(InputError, match="several videos"):
        facts(bare)


def test_images_that_cvat_would_number_otherwise_are_refused(tmp_path):
    with pytest.raises(InputError, match="named 0 to 3"):
        facts(cvat_export(tmp_path, images=[f"{n}.png" for n in range(4)]))


def test_a_flat_folder_of_files_is_a_set(tmp_path):
    for name in ("b10.txt", "b9.v2.txt", "labels.txt"):
        (tmp_path / name).write_text(f"2,1,{BOX}\n")
    assert [(s.name, s.length) for s in find_labelled(tmp_path)] == [("b9.v2", 2), ("b10", 2)]


def test_a_place_with_no_ground_truth_is_explained(tmp_path):
    with pytest.raises(InputError, match="holds no ground truth"):
        find_labelled(tmp_path)
    (tmp_path / "task.zip").touch()
    for root in (tmp_path, tmp_path / "task.zip"):
        with pytest.raises(InputError, match=r"task.zip.*unzip"):
            find_labelled(root)


@pytest.mark.parametrize(
    ("name", "labels", "rows", "roles"),
    [
        ("MOT17-01", "", ["1,1", "0,7", "0,3", "0,6", "0,1"], "td---"),
        ("MOT20-01", "", ["1,1", "0,7", "0,3", "0,6"], "td-d"),
        ("mine", "pedestrian\nperson on vehicle\ncar", ["1,1", "0,2", "0,3"], "td-"),
        ("mine", "cat\ndog\nbird", ["1,1", "0,1", "0,3"], "tdd"),
        ("mine", "cat\ndog", ["1,1", "1,2"], "tt"),
        ("mine", "", ["1,0", "1,8", "1,80", "0,3"], "tttd"),
    ],
)
def test_flags_and_classes_give_each_row_its_role(tmp_path, name, labels, rows, roles):
    text = "".join(f"1,{n},{100 * n},0,50,50,{row},1\n" for n, row in enumerate(rows))
    folder = cvat_export(tmp_path / name, text)
    (folder / "gt/labels.txt").write_text(labels)
    truth = find_labelled(folder)[0].read_truth()
    assert "".join(np.select([truth.targets, truth.distractors], ["t", "d"], "-")) == roles
    assert truth.classes[truth.targets].tolist() == [int(r[2:]) for r in rows if r[0] == "1"]
    figures = summarise({name: count_sequence(truth, truth)})[COMBINED]
    assert figures["DetA"] == pytest.approx(100 * roles.count("t") / len(roles.replace("d", "")))


def test_shapes_that_are_not_tracks_are_distractors(tmp_path):
    shapes = f"1,-1,{BOX},1,1,1.0\n" * 2
    truth = mot.read_ground_truth(
        cvat_export(tmp_path / "a", f"{shapes}1,1,{BOX},1,1,1") / "gt/gt.txt"
    )
    assert (truth.distractors.tolist(), len(set(truth.ids))) == ([True, True, False], 3)
    for name, rows, cause in (("b", shapes, "no tracks"), ("c", f"1,1,{BOX},1,3,1", "2 names")):
        with pytest.raises(InputError, match=cause):
            mot.read_ground_truth(cvat_export(tmp_path / name, rows) / "gt/gt.txt")


def test_density_groups_take_their_lower_limits():
    groups = [density_group(objects) for objects in (4.9, 5, 19.9, 20, 40)]
    assert groups == list(DENSITY_GROUPS)
