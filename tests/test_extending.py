"""The recipes of docs/extending.md, and the commands as Python functions."""

from functools import partial

import torch
from helpers import WhiteBoxDetector, command, render, walkers, write_sequence, write_video

from gtr_plus import evaluate, result_files, track, track_to_files
from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.checkpoint.migrations import fit_inputs
from gtr_plus.checkpoint.reading import read_checkpoint_file
from gtr_plus.detectors import registry
from gtr_plus.io.formats.writers import FORMATS, Format, TableWriter
from gtr_plus.modeling.schema import PAIR_QUERY, TRACK


def test_weights_follow_their_inputs_names():
    """From a release with fewer, narrower and other inputs, in another order."""
    content = read_checkpoint_file(SHIPPED_WEIGHTS)
    layers = "association.evidence.track.0.weight", "association.scorer.query.weight"
    (tracks, queries), inputs = (content["model"][n] for n in layers), content["gtr_plus"]["inputs"]
    inputs["track"] = {"age": 2, "dropped": 3, "absence": 1}
    inputs["pair_query"] = {"as_seen": 9}
    old = torch.randn(len(tracks), 6), torch.randn(len(queries), 9 + 32)
    content["model"] |= {name: weight.numpy() for name, weight in zip(layers, old, strict=True)}

    fitted = {name: torch.tensor(w) for name, w in fit_inputs(content)["model"].items()}
    expected = torch.zeros(tracks.shape)
    expected[:, TRACK.age.start : TRACK.age.start + 2] = old[0][:, :2]
    expected[:, TRACK.absence.start] = old[0][:, 5]
    assert fitted[layers[0]].equal(expected)
    start = PAIR_QUERY.as_seen.start
    assert fitted[layers[1]][:, start : start + 9].equal(old[1][:, :9])
    assert fitted[layers[1]][:, -32:].equal(old[1][:, 9:])  # the columns of the query's token


def test_a_format_is_one_entry(tmp_path, monkeypatch):
    rows = partial(TableWriter, "", lambda result: f"{result.frame_number} {len(result)}\n")
    monkeypatch.setitem(FORMATS, "counts", Format(".counts.txt", r"\d+ \d+\n", rows))
    sequence = write_sequence(tmp_path / "a", walkers(3))
    options = "--detections", "det", "--output", tmp_path, "--format", "counts"
    assert command("--input", sequence, *options) == 0
    with result_files(tmp_path / "b.counts.txt", tmp_path / "b.txt") as write:
        for result in track(sequence, detections="det"):
            write(result)
    for name in "ab":
        assert (tmp_path / f"{name}.counts.txt").read_text() == "1 4\n2 4\n3 4\n"
        assert (tmp_path / f"{name}.txt").read_text().count(",-1,-1,-1\n") == 12


def test_a_kind_of_detector_is_one_entry(tmp_path, monkeypatch):
    kind = registry.DetectorKind(lambda path: path.name == "white", lambda _: WhiteBoxDetector())
    monkeypatch.setattr(registry, "DETECTORS", {"white": kind} | registry.DETECTORS)
    video = write_video(tmp_path / "a.mp4", render(walkers(3)))
    assert [len(result) for result in track(video, "white")] == [4] * 3


def test_the_functions_return_what_the_commands_print(tmp_path):
    sequence, output = write_sequence(tmp_path / "set/a", walkers(9)), tmp_path / "out"
    run = track_to_files([sequence, tmp_path / "b.mp4"], output, detections="det", formats="csv")
    assert (run.frames, run.files) == (9, [output / "a.txt", output / "a.tracks.csv"])
    assert "no such file" in run.failed[str(tmp_path / "b.mp4")]
    assert track_to_files(sequence, output, detections="det", formats="csv").skipped == 1
    scores = evaluate(tmp_path / "set", output, tmp_path / "report")
    assert scores["runs"]["out"]["combined"]["MOTA"] == 100


def test_results_of_the_caller_s_own_detector_are_never_taken_for_finished(tmp_path):
    video, detector = write_video(tmp_path / "a.mp4", render(walkers(3))), WhiteBoxDetector()
    runs = [track_to_files(video, tmp_path / "out", detector, video=False) for _ in range(2)]
    assert [run.frames for run in runs] == [3, 3]
