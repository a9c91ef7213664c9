"""Full disks, kills, failing threads and input past the limits."""

import resource
import signal
import struct
import zlib
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pytest
import torch
from helpers import WhiteBoxDetector, command, python, render, walkers, write_sequence, write_video

from gtr_plus import InputError, track
from gtr_plus.detectors import FileDetector
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.video import VideoWriter
from gtr_plus.training import Trainer, load_config


@contextmanager
def disk_full_at(size):
    """As on a full disk, the write that crosses it is cut short, and the next fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("extra", "size"), [(["--no-video"], 12_345), ([], 30_000)])
def test_a_full_disk_leaves_whole_rows_that_pass_for_no_result(tmp_path, capsys, extra, size):
    sequence = write_sequence(tmp_path / "a", walkers(80))
    write_video(sequence / "video.mp4", render(walkers(80)), codec="mpeg4")
    options = "--input", sequence, "--detections", "det", *extra, "--output"
    assert command(*options, tmp_path / "whole") == 0
    with disk_full_at(size):
        assert command(*options, tmp_path / "out") == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert "File too large" in error
    assert ("a.txt" if extra else "a.mp4") in error
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".partial"}
    rows, whole = ((tmp_path / name).read_text() for name in ("out/a.txt.partial", "whole/a.txt"))
    assert rows.endswith("\n") and whole.startswith(rows)
    assert command(*options, tmp_path / "out") == 0
    assert (tmp_path / "out/a.txt").read_text() == whole
    assert not list(tmp_path.glob("out/*.partial"))


@pytest.mark.parametrize(
    ("kind", "size"), [("csv", 14_000), ("jsonl", 30_000), ("cvat", 15_001), ("cvat", 30_000)]
)
def test_a_full_disk_leaves_whole_rows_of_every_format(tmp_path, capsys, kind, size):
    sequence = write_sequence(tmp_path / "a", walkers(80))
    options = "--input", sequence, "--detections", "det", "--format", kind, "--output"
    assert command(*options, tmp_path / "whole") == 0
    with disk_full_at(size):
        assert command(*options, tmp_path / "out") == 1
    assert "File too large" in capsys.readouterr().err.splitlines()[-1]
    for path in (tmp_path / "out").iterdir():
        rows = path.read_text()
        assert path.suffix == ".partial" and rows.endswith("\n")
        assert (tmp_path / "whole" / path.stem).read_text().startswith(rows)


def test_a_kill_leaves_whole_rows_and_a_rerun_does_the_source_again(tmp_path):
    code = (
        "import os, runpy\n"
        "from gtr_plus.detectors import FileDetector as File\n"
        "detect = File.__call__\n"
        "File.__call__ = lambda s, f: detect(s, f) if f.number < 150 else os.kill(os.getpid(), 9)\n"
        "runpy.run_path('demo.py', run_name='__main__')"
    )
    sequence, output = write_sequence(tmp_path / "a", walkers(160)), tmp_path / "out"
    options = "--input", sequence, "--detections", "det", "--output", output
    options += "--format", "csv", "jsonl", "cvat"
    assert python("-c", code, *options, check=False).returncode == -signal.SIGKILL
    left = {path.name: path.read_text() for path in output.glob("[!.]*")}
    assert left.keys() == {"a.txt.partial", "a.tracks.csv.partial", "a.tracks.jsonl.partial"}
    assert read_boxes(output / "a.txt.partial").frames.max() > 50
    assert command(*options) == 0
    for name, rows in left.items():
        assert rows.endswith("\n") and (output / Path(name).stem).read_text().startswith(rows)


@pytest.mark.parametrize(("owner", "method"), [(FileDetector, "__call__"), (VideoWriter, "write")])
def test_an_error_in_a_worker_thread_ends_the_command(tmp_path, monkeypatch, capsys, owner, method):
    def fail(*_):
        raise RuntimeError("out of memory")

    sequence = write_sequence(tmp_path / "a", walkers(30))
    write_video(sequence / "video.mp4", render(walkers(30)))
    monkeypatch.setattr(owner, method, fail)
    assert command("--input", sequence, "--detections", "det", "--output", tmp_path / "out") == 1
    assert capsys.readouterr().err.endswith("out of memory\n")
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".partial"}


@pytest.mark.parametrize("victim", ["model_0000001.pth", "last_checkpoint"])
def test_training_resumes_after_dying_in_the_middle_of_a_checkpoint(tmp_path, monkeypatch, victim):
    class Killed(BaseException):
        pass

    def die_halfway(draft, path, replace=Path.replace):
        if path.name == victim and (tmp_path / "last_checkpoint").exists():
            draft.write_bytes(draft.read_bytes()[: draft.stat().st_size // 2])
            raise Killed
        return replace(draft, path)

    def resumed():
        trainer = Trainer(load_config(None, options))
        trainer.resume_or_load(resume=True)
        return trainer

    write_sequence(tmp_path / "walks/a", walkers(40))
    options = [
        *("DATASETS.TRAIN", (str(tmp_path / "walks"),), "OUTPUT_DIR", str(tmp_path)),
        *("SOLVER.MAX_ITER", 3, "SOLVER.CHECKPOINT_PERIOD", 1, "SOLVER.WARMUP_ITERS", 1),
        *("SOLVER.STEPS", (), "DATALOADER.ROLLOUT_CLIPS", 2, "DATALOADER.ROLLOUT_FRAMES", 4),
    ]
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "replace", die_halfway)
        resumed().train()
    trainer = resumed()
    assert trainer.start_iter == 1
    trainer.train()
    assert torch.load(tmp_path / "model_final.pth")["iteration"] == 2


def png_that_claims(side):
    data = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1])
    data[16:24] = struct.pack("!II", side, side)
    data[29:33] = struct.pack("!I", zlib.crc32(data[12:29]))
    return data


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 30_000])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, side):
    cv2.imwrite(str(tmp_path / "1.png"), np.zeros((8, 8), np.uint8))
    (tmp_path / "2.png").write_bytes(png_that_claims(side))
    with pytest.raises(InputError, match=r"2.png.*the limit is 16384"):
        list(track(tmp_path, WhiteBoxDetector()))


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path, capsys):
    far, crowded = (write_sequence(tmp_path / name, walkers(3)) for name in ("far", "crowded"))
    (far / "det/det.txt").write_text(f"{10**12},-1,1,2,3,4,0.9\n")
    (crowded / "det/det.txt").write_text("1,-1,1,2,30,40,0.9\n" * 10_001)
    with av.open(str(huge := tmp_path / "huge.mov"), "w") as container:
        stream = container.add_mux_stream("png", 20, width=16_000, height=16_000)
        packet = av.Packet(bytes(png_that_claims(16_000)))
        packet.stream, packet.pts, packet.dts, packet.time_base = stream, 0, 0, Fraction(1, 20)
        container.mux(packet)
    options = "--detections", "det", "--output", tmp_path
    assert command("--input", write_sequence(tmp_path / "a", walkers(3)), *options) == 0  # warm
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, before[1]))
    try:
        status = command("--input", far, crowded, huge, *options)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    text = capsys.readouterr().err
    assert status == 1
    for cause in ("line 1: the frame must be", "limit is 10000 a frame", "limit is 16384 pixels"):
        assert cause in text
