import os
import re
import shutil

import pytest
import torch
from helpers import python, render, walkers, write_sequence, write_video

from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.cli import main
from gtr_plus.detectors import FileDetector
from gtr_plus.inference.writing import SourceWriter


@pytest.fixture
def sources(tmp_path):
    return [write_sequence(tmp_path / f"s{n}", walkers(12 + n, seed=n)) for n in range(5)]


def command(sources, output, *extra):
    options = "--input", *sources, "--output", output, "--detections", "det", *extra
    return main(["track", *map(str, options)])


def results(folder):
    return {path.name: path.read_text() for path in folder.glob("*.txt")}


def frames_tracked(capsys):
    return int(capsys.readouterr().err.splitlines()[-1].split()[0])


def test_two_processes_give_what_one_gives_and_outlast_a_bad_source(tmp_path, sources, capsys):
    sources[0] = shutil.copytree(sources[0], tmp_path / "twin/s1")
    given = [tmp_path / "missing.mp4", *sources]
    assert command(given, tmp_path / "one") == 1
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"
    options = "--input", *given, "--output", tmp_path / "two", "--detections", "det"
    done = python(*torchrun, "--standalone", "demo.py", *options, check=False)
    assert done.returncode != 0
    assert len(results(tmp_path / "one")) == 5
    assert results(tmp_path / "two") == results(tmp_path / "one")
    assert done.stderr.count("wrote ") == 5
    assert len(re.findall(r"failed 1 of 6 sources: \S+missing.mp4\n70 frames in", done.stderr)) == 1
    assert command(given, tmp_path / "two") == 1
    assert frames_tracked(capsys) == 0


def test_every_kind_of_bad_source_is_named_and_stops_no_other(
    tmp_path, sources, capsys, monkeypatch
):
    def run(self, *arguments, original=SourceWriter.run):
        if self.source.name == "s2":
            raise RuntimeError("out of memory")
        return original(self, *arguments)

    monkeypatch.setattr(SourceWriter, "run", run)
    shutil.rmtree(sources[0])
    sources[0].symlink_to(sources[0])
    (sources[1] / "det/det.txt").write_text("1,-1,junk")
    assert command([*sources, "ftp://me:secret@localhost/a"], tmp_path / "out") == 1
    *_, summary, _ = (text := capsys.readouterr().err).splitlines()
    assert summary == f"failed 4 of 6 sources: {', '.join(map(str, sources[:3]))}, ftp://localhost"
    assert "secret" not in text
    assert results(tmp_path / "out").keys() == {"s3.txt", "s4.txt"}


def test_a_rerun_after_an_interruption_does_the_rest(tmp_path, sources, capsys, monkeypatch):
    def interrupt_the_third(self, frame, original=FileDetector.__call__):
        if self.rows.frames.max() == 14 and frame.number == 12:
            raise KeyboardInterrupt
        return original(self, frame)

    with monkeypatch.context() as patch:
        patch.setattr(FileDetector, "__call__", interrupt_the_third)
        assert command(sources, tmp_path / "out") == 130
    assert results(tmp_path / "out").keys() == {"s0.txt", "s1.txt", "s2.txt"}
    assert command(sources, tmp_path / "out") == 0
    assert frames_tracked(capsys) == 14 + 15 + 16
    assert command(sources, tmp_path / "unbroken") == 0
    assert results(tmp_path / "out") == results(tmp_path / "unbroken")


@pytest.mark.parametrize(
    "change", ["nothing", "option", "redo", "detections", "video", "weights", "rows", "picture"]
)
def test_a_source_is_skipped_only_while_nothing_has_changed(tmp_path, sources, capsys, change):
    source, output = sources[0], tmp_path / "out"
    video = write_video(source / "video.mp4", render(walkers(12)))
    weights = shutil.copyfile(SHIPPED_WEIGHTS, tmp_path / "weights.pth")
    assert command([source], output, "--weights", weights) == 0
    if change == "detections":
        rows = source / "det/det.txt"
        rows.write_text(rows.read_text().replace(",0.9,", ",0.8,"))
    elif change == "video":
        os.utime(video, (0, 0))
    elif change == "weights":
        content = torch.load(weights)
        next(t for t in content["model"].values() if t.is_floating_point()).add_(0.01)
        torch.save(content, weights)
    elif change == "rows":
        (output / "s0.txt").write_text("")
    elif change == "picture":
        (output / "s0.mp4").unlink()
    extra = {"option": ["--stride", 2], "redo": ["--redo"]}.get(change, [])
    assert command([source], output, "--weights", weights, *extra) == 0
    assert frames_tracked(capsys) == (0 if change == "nothing" else 12)


def test_a_damaged_source_is_not_counted_as_finished(tmp_path, sources, capsys):
    video = write_video(tmp_path / "a.avi", render(walkers(12)), codec="mpeg4")
    (sources[0] / "video.mp4").write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    for _ in range(2):
        assert command(sources[:1], tmp_path / "out") == 1
        assert frames_tracked(capsys) > 0
