#!/usr/bin/env python
"""Serve a video as several live streams on loopback, and track them all in one process.

After a third of the time, one stream is killed and one stalls. It prints the peak memory, each
stream's delay and share of frames, and whether its file is what its own frames give alone.
"""

import argparse
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import psutil
from measure import ROOT, show

from gtr_plus.checkpoint import load_checkpoint
from gtr_plus.detectors import Detector, load_detector
from gtr_plus.inference.pipeline import track_source
from gtr_plus.io.formats.writers import format_rows
from gtr_plus.io.sources.opening import open_source

FPS = KEY_PERIOD = 15


def encode(video: Path, path: Path, seconds: int) -> list[bytes]:
    """Each frame's bytes of an MPEG-TS stream, as a camera would send it."""
    frames = open_source(video).frames()
    with av.open(str(path), "w", options={"flush_packets": "1"}) as container:
        options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(KEY_PERIOD), "crf": "28"}
        stream, ends = container.add_stream("libx264", FPS, options), [0]
        for _, frame in zip(range(seconds * FPS), frames, strict=False):
            if len(ends) == 1:
                stream.codec_context.width, stream.codec_context.height = frame.size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image(), "bgr24")))
            ends.append(path.stat().st_size if path.exists() else 0)
    content = path.read_bytes()
    return [content[start:end] for start, end in pairwise(ends)]


class Camera(socketserver.ThreadingTCPServer):
    """Each connection starts at the video's beginning. `began` is the time of the latest."""

    daemon_threads = True

    def __init__(self, chunks: list[bytes]) -> None:
        super().__init__(("127.0.0.1", 0), Client)
        self.chunks, self.state, self.began = chunks, "up", 0.0
        self.name = f"127_0_0_1_{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Client(socketserver.StreamRequestHandler):
    server: Camera

    def handle(self) -> None:
        if self.server.state == "killed":
            return
        self.server.began = began = time.monotonic()
        with suppress(OSError):
            self.request.recv(4096)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
            for index, chunk in enumerate(self.server.chunks):
                time.sleep(max(began + index / FPS - time.monotonic(), 0))
                if self.server.state == "killed":
                    return
                if self.server.state == "up":
                    self.wfile.write(chunk)


def read_times(path: Path) -> np.ndarray:
    """(frames, 3): the number, the seconds and the frames dropped so far."""
    rows = path.read_text().split("\n")[1:-1] if path.exists() else []
    return np.array([row.split(",") for row in rows], float).reshape(-1, 3)


def alone(stream: Path, times: np.ndarray, detector: Detector) -> str:
    """The rows that one tracker gives for just these frames."""
    source, wanted = open_source(stream), set((times[:, 0] + times[:, 2]).astype(int).tolist())
    frames = (frame for frame in source.frames() if frame.number in wanted)
    chosen = replace(source, read_pictures=lambda: frames, length=None)
    results = track_source(chosen, detector, load_checkpoint().with_settings(look_ahead=0))
    return "".join(format_rows(number, tracks) for number, tracks in enumerate(results, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--detector", type=Path, required=True, help="YOLO weights")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chunks = encode(args.video, folder / "stream.ts", args.seconds + 20)
        cameras = [Camera(chunks) for _ in range(args.streams)]
        urls = [f"http://127.0.0.1:{camera.server_address[1]}/" for camera in cameras]
        options = "--detector", args.detector, "--classes", "person", "--output", folder
        process = subprocess.Popen([sys.executable, ROOT / "demo.py", "--input", *urls, *options])
        drafts = [folder / f"{camera.name}.csv.partial" for camera in cameras]
        while process.poll() is None and not all(len(read_times(path)) for path in drafts):
            time.sleep(0.1)
        start, peak = time.monotonic(), 0
        delays: list[dict[float, float]] = [{} for _ in cameras]  # by each frame's time
        while (elapsed := time.monotonic() - start) < args.seconds:
            if elapsed > args.seconds / 3:
                cameras[0].state, cameras[1].state = "killed", "stalled"
            for camera, path, own in zip(cameras, drafts, delays, strict=True):
                newest = read_times(path)[-1, 1]
                own.setdefault(newest, time.monotonic() - camera.began - newest)
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
        process.terminate()
        process.wait()
        detector = load_detector(args.detector, "person")
        show(f"{args.streams} streams", f"{peak / 2**20:.0f} MB at most")
        for index, camera in list(enumerate(cameras))[2:]:
            times = read_times(folder / f"{camera.name}.csv")
            same = (
                alone(folder / "stream.ts", times, detector)
                == (folder / f"{camera.name}.txt").read_text()
            )
            share = len(times) / (len(times) + times[-1, 2])
            late = np.array(
                [delay for sent, delay in delays[index].items() if sent > args.seconds / 3]
            )
            verdict = "equal" if same else "NOT EQUAL"
            show(
                f"stream {index + 1}: {share:.0%} of its frames",
                f"delay {np.median(late):.2f} s, at most {late.max():.2f} s; {verdict}",
            )


if __name__ == "__main__":
    main()
