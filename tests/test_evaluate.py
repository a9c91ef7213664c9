import json
import os
import re
import tracemalloc
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import python, render, walkers, write_sequence, write_video

from gtr_plus.cli import main
from gtr_plus.evaluation import scoring, timeline
from gtr_plus.evaluation.pairing import pair_files

SCENE = walkers(20)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sequences(*names, scene=SCENE):
    return [write_sequence(Path("set", name), scene) for name in names]


def result(path, scene=SCENE, breaks=False, ending="0.9,-1,-1,-1"):
    """Perfect, but for object 3's last five boxes, which may come under id 9."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(
        "".join(
            f"{frame},{9 if breaks and n == 3 and frame > 15 else n},"
            f"{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{ending}\n"
            for frame, boxes in enumerate(scene, 1)
            for n, (x1, y1, x2, y2) in enumerate(boxes, 1)
        )
    )


def evaluate(*runs, gt="set"):
    assert main(["eval", "--gt", gt, "--output", "out", "--results", *runs]) == 0
    return json.loads(Path("out/scores.json").read_text())


def refusal(capsys, *runs):
    assert main(["eval", "--gt", "set", "--output", "out", "--results", *runs]) == 1
    assert not Path("out/report.html").exists()
    (line,) = capsys.readouterr().err.splitlines()
    return line


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path("out/report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_runs_are_scored_side_by_side(capsys):
    sequences("0001")
    sequences("COMBINED", scene=(crowd := walkers(20, 5)))
    for run, breaks in (("a/run", False), ("b/run/data", True)):
        result(f"{run}/0001.txt", breaks=breaks, ending="87.5,person")
        result(f"{run}/combined.TXT", crowd)
    runs = evaluate("a/run", "b/run")["runs"]
    assert list(runs) == ["a/run", "b/run"]
    assert runs["a/run"]["combined"]["HOTA"] == pytest.approx(100)
    flawed = runs["b/run"]
    assert flawed["combined"]["IDF1"] == pytest.approx(100 * 175 / 180)
    assert flawed["densities"]["under 5"] == pytest.approx(flawed["sequences"]["0001"])
    assert flawed["densities"]["5 to 10"]["IDSW"] == 0
    assert flawed["mistakes"]["break"] == {"count": 1, "boxes": 5}
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert (lines[2][0], lines[-1][:2], lines[-1][6:8]) == (
        "0001",
        ["all", "b/run"],
        ["97.22", "1"],
    )
    paths = [(path["class"], path["d"]) for path in Page().all("path")]
    assert {("rank0", "M0 2.5h15"), ("rank1", "M15 2.5h5"), ("tick", "M15 2v1")} < set(paths)


@pytest.mark.parametrize("frames", ["video", "images"])
def test_the_worst_switch_is_pictured(frames):
    (folder,) = sequences("walk")
    (folder / "seqinfo.ini").unlink()
    (folder / "img1").mkdir()
    if frames == "video":
        write_video(folder / "clip.mp4", render(SCENE))
    for number, image in enumerate(render(SCENE) if frames == "images" else ()):
        cv2.imwrite(str(folder / f"img1/frame_{number:06}.jpg"), image)
    result("run/clip.txt" if frames == "video" else "run/walk.txt", breaks=True)
    evaluate("run")
    (picture,) = Page().all("img")
    strip = cv2.imdecode(np.frombuffer(b64decode(picture["src"].split(",")[1]), np.uint8), 1)
    assert strip[160, 160::320].min() > 215  # the white walker, in each panel
    assert "object 3: track 3 in frame 15, then 9 in 16" in Page().text


def test_false_tracks_are_counted_and_pictured():
    (folder,) = sequences("walk")
    cone = np.tile([560.0, 20, 590, 80], (20, 1, 1))
    write_video(folder / "video.mp4", render(np.hstack([SCENE, cone])))
    result("run/walk.txt", np.hstack([SCENE[:, :2], cone]))
    figures = evaluate("run")["runs"]["run"]["combined"]
    expected = {"FP": 20, "FN": 40, "Precision": 200 / 3, "Recall": 50}
    expected |= {"FalseTracks": 1, "IDs": 3, "Objects": 4}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    (picture,) = Page().all("img")
    strip = cv2.imdecode(np.frombuffer(b64decode(picture["src"].split(",")[1]), np.uint8), 1)
    assert strip[160, 160::320].min() > 215  # the white cone, in each panel
    assert "track 3: frames 1 to 20" in Page().text


@pytest.mark.parametrize("scales", [(1, 1 / 640), (1 / 640, 1)])
def test_normalised_boxes_on_one_side_get_a_note(scales):
    sequences("walk", scene=SCENE * scales[0])
    result("run/walk.txt", SCENE * scales[1])
    assert "normalised" in evaluate("run")["notes"][0]


def test_a_crowd_s_memory_goes_by_its_boxes_and_not_by_their_pairs():
    corners = 30.0 * np.indices((20, 15)).reshape(2, -1).T
    sequences("crowd", scene=(crowd := np.tile(np.hstack([corners, corners + 25]), (60, 1, 1))))
    result("run/crowd.txt", crowd)
    scene = scoring.Evaluation(pair_files(Path("set"), [Path("run")])).scenes[0]
    tracemalloc.start()
    hota, peak = scene.figures["run"]["HOTA"], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hota == pytest.approx(100)
    assert peak < 60 * 300**2 * 8  # all the frames' overlaps


def test_unreadable_frames_cost_only_the_pictures():
    (sequences("walk")[0] / "video.mp4").write_text("not a video")
    result("run/walk.txt", breaks=True)
    assert "walk has no pictures" in evaluate("run")["notes"][0]


def test_runs_are_compared_on_the_sequences_that_all_have(capsys):
    sequences("a", "b", "c")
    for path in ("one/a", "one/b", "two/a", "two/log"):
        result(f"{path}.txt", breaks=path == "one/b")
    scores = evaluate("one", "two")
    assert (scores["left_out"], scores["runs"]["one"]["combined"]["IDSW"]) == (["b", "c"], 0)
    printed = capsys.readouterr()
    assert printed.out.splitlines()[-1].startswith("1 of 3")
    for text in (printed.err, Page().text, " ".join(scores["notes"])):
        assert all(part in text for part in ("two has no result for b", "for c", "log.txt"))


@pytest.mark.parametrize(
    ("files", "names", "switches"),
    [
        ({"": True}, [""], 1),
        ({"-SDP": True}, [""], 1),
        ({"-DPM": True, "-FRCNN": True, "-SDP": True}, [""], 1),
        ({"-DPM": True, "-FRCNN": False, "-SDP": True}, ["-DPM", "-FRCNN", "-SDP"], 2),
    ],
)
def test_mot17_s_copies_count_once_unless_they_differ(files, names, switches):
    sequences("MOT17-02-DPM", "MOT17-02-FRCNN", "MOT17-02-SDP")
    result("plain/MOT17-02.txt")
    for ending, breaks in files.items():
        result(f"run/MOT17-02{ending}.txt", breaks=breaks)
    scores = evaluate("plain", "run")
    assert list(scores["sequences"]) == [f"MOT17-02{ending}" for ending in names]
    assert scores["runs"]["run"]["combined"]["IDSW"] == switches


@pytest.mark.parametrize(
    ("scene", "extra", "note", "mota"),
    [
        (SCENE[:0], "", "no boxes", 0),
        (SCENE[:10], "", "stops long before", 50),
        (walkers(30), "", "goes on long after", 50),
        (SCENE, "1,-1,0,0,9,9,1,-1,-1,-1\n" * 2, "id -1", 100),
    ],
)
def test_odd_results_are_scored_with_a_note(scene, extra, note, mota):
    result("truth/walk.txt", ending="1,1,1")
    result("any name.txt", scene)
    Path("any name.txt").write_text(Path("any name.txt").read_text() + extra)
    scores = evaluate("any name.txt", gt="truth")
    assert note in scores["notes"][0]
    assert scores["runs"]["any name.txt"]["combined"]["MOTA"] == pytest.approx(mota)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"run/a.txt": "1,1,0,0,9,9\n1,1,5,5,9,9"}, "line 2: this id already"),
        ({"run/a.txt": "21,1,0,0,9,9"}, "from 1 to 20"),
        ({"run/a.txt": "1,1,nan,0,9,9"}, "finite"),
        ({"run/a.txt": '1,1,"1,163.70",0,9,9'}, "1,163.70. is ambiguous"),
        ({"run/a.txt": '1,1,0,0,9,"9,5"'}, "9,5. is ambiguous"),
        ({"run/a.txt": "1,-1,0,0,9,9"}, "detections, not tracks"),
        ({"run/a.txt": "1,1,0,0,9,9\n1,2,0,0,9,9"}, "the limit is 5"),
        ({"run/z.txt": ""}, "expected a.txt"),
        ({"run/x/a.txt": "", "run/y/a.txt": ""}, r"several folders \(x, y\)"),
        ({"run/cam.txt": ""}, "day_cam.txt, night_cam.txt"),
        ({"run/a.txt": "", "run2/day_cam.txt": ""}, "no sequence in common"),
        ({"run/a.txt": "", "out/scores.json": "{}"}, "not from gtr-plus eval"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(capsys, monkeypatch, files, cause):
    monkeypatch.setattr(scoring, "MAX_IDS", 5)
    sequences("a", "day/cam", "night/cam")
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert re.search(cause, refusal(capsys, *map(str, Path().glob("run*"))))
    assert {name: Path(name).read_text() for name in files} == files


def test_only_a_named_output_replaces_an_earlier_report():
    sequences("a")
    result("run/a.txt")
    for _ in range(2):
        assert main(["eval", "--gt", "set", "--results", "run"]) == 0
    assert sorted(path.name for path in Path("output").iterdir()) == ["eval", "eval_2"]
    evaluate("run")
    result("run/a.txt", breaks=True)
    assert evaluate("run")["runs"]["run"]["combined"]["IDSW"] == 1


def test_neither_pytorch_nor_detectron2_is_imported():
    modules = python("-c", "import sys, gtr_plus.evaluation.api; print(*sys.modules)").stdout
    assert not {"torch", "detectron2"} & set(modules.split())


def test_names_stay_text(capsys):
    markup = "\"'><script src=x>{{7*7}} é"
    name = markup + os.fsdecode(b"\x1b[2J\xff")
    for ending, folder in zip(("", "2"), sequences("a", "b"), strict=True):
        folder.rename(folder.with_name(name + ending))
    result(f"{name}/{name}.txt", breaks=True)
    evaluate(name)
    assert "\x1b" not in "".join(capsys.readouterr())
    page = Page()
    assert markup in page.text
    assert not any(tag == "script" or "src" in attributes for tag, attributes in page.tags)


def test_the_timeline_stays_small_for_a_long_crowded_sequence(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_OBJECTS", 1)
    monkeypatch.setattr(timeline, "MAX_COLUMNS", 4)
    sequences("a")
    result("run/a.txt", breaks=True)
    evaluate("run")
    assert [path["d"] for path in Page().all("path")] == ["M0 0.5h3", "M3 0.5h1", "M3 0v1"]


def test_mpntrack_s_published_figures_are_reproduced(real_data):
    for file in (real_data / "mpntrack-results").iterdir():
        name = file.stem.removesuffix("-FRCNN")
        first, second = (
            np.loadtxt(real_data / half / name / "gt/gt.txt", delimiter=",")
            for half in ("mot17-train", "mot17-val")
        )
        second[:, 0] += first[:, 0].max()
        np.savetxt(f"{name}.txt", np.vstack([first, second]), "%g", ",")
    (run,) = evaluate(str(real_data / "mpntrack-results"), gt=".")["runs"].values()
    published = {"HOTA": 61.60, "MOTA": 65.83, "IDF1": 71.43, "IDSW": 39}
    assert {key: run["combined"][key] for key in published} == pytest.approx(published, abs=0.005)
