"""Times each of GTR+'s interfaces beside its peers, with peak memory. See docs/speed.md."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from measure import Run, frame_rate, remux, run, show

SLOW_PEER_FRAMES = 100  # of each video; their rate is steady, and all of it would take minutes
LONG_REPEATS, MODEL_FRAMES = 8, 40
CPU_SETTINGS = (
    "--stride 1",
    "--stride auto",
    "--precision int8",
    "--precision int8 --stride auto",
    "--precision int8 --stride auto --image-size 1152",
)
FIRST_UPDATE = {
    "GTR+": "from gtr_plus import Tracker; Tracker().update([[0, 0, 40, 90]], [0.9])",
    "trackers": "import numpy as np, supervision as sv, trackers; trackers.ByteTrackTracker()"
    ".update(sv.Detections(np.array([[0.0, 0, 40, 90]]), confidence=np.array([0.9])))",
}
TRAINING_ITERATIONS = 40
SCORE = "import sys, gtr_plus; gtr_plus.evaluate(*sys.argv[1:], top=0)"
FIRST_RESULT = """
import os, sys
from gtr_plus import track
next(track(sys.argv[1], sys.argv[2], classes="person", device=sys.argv[3]))
os._exit(0)
"""


class Benchmark:
    """Each public method is a part. `folder` is for scratch files."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.data = args, folder, args.data.resolve()
        self.weights = args.detector.resolve()
        self.videos = sorted(self.data.glob("mot17-val/*/video.mp4"))
        if not self.videos:
            sys.exit(f"expected videos in {self.data}/mot17-val/*/video.mp4")
        self.placement = "--device", args.device, "--image-size", args.image_size

    def tracks(self) -> None:
        """demo.py --no-video on the mot17-val videos"""
        default = self._peer("Ultralytics, defaults", "--frames", SLOW_PEER_FRAMES)
        fastest = self._peer("Ultralytics, fastest", "--fastest")
        if self.args.device == "cpu":
            self._peer("Ultralytics, fastest in 8 bits", "--fastest", "--int8")
        for options in CPU_SETTINGS if self.args.device == "cpu" else CPU_SETTINGS[:2]:
            done = self._scored(options)
            show(
                "  over the first two peers", f"{done.fps / default:.2f}, {done.fps / fastest:.2f}"
            )

    def tiles(self) -> None:
        """Tiles, beside a larger image that costs as much; both in 8 bits, with --stride auto"""
        for options in ("--tiles 2", "--image-size 1440"):
            self._scored(f"--precision int8 --stride auto {options}")

    def still(self) -> None:
        """--stride auto on quiet clips, and on a minute of a still 1080p scene with noise"""
        clips, rates, boxes = sorted(self.data.glob("clips/*.mp4")), [], []
        for stride in ("1", "auto"):
            rates.append(self._demo(clips, "--no-video", "--stride", stride, classes=False).fps)
            boxes.append(shutil.copytree(self.folder / "own", self.folder / f"stride-{stride}"))
        kept = run("benchmarks/inputs.py", "kept", *boxes).text.strip()
        show("clips", f"{rates[1] / rates[0]:.2f} times as fast, {kept} of the boxes kept")
        run("benchmarks/inputs.py", "still", self.videos[0], video := self.folder / "still.mp4")
        decoding = run("benchmarks/inputs.py", "decode", video).fps
        done = self._demo([video], "--no-video", "--stride", "auto")
        show("still", f"{done.fps:.0f} fps, {decoding / done.fps:.2f} times decoding's time", done)

    def models(self) -> None:
        """Other kinds of model beside Ultralytics' track mode, on a small and a 1080p video"""
        run("benchmarks/inputs.py", "models", self.weights, folder := self.folder / "models")
        for video in (*sorted(self.data.glob("tud-dev/*/video.mp4"))[-1:], self._shortest()):
            for model in sorted(folder.iterdir()):
                peer = run(
                    "benchmarks/ultralytics_video.py",
                    model,
                    video,
                    "--output",
                    self.folder / "peer",
                    "--frames",
                    MODEL_FRAMES,
                )
                seconds = MODEL_FRAMES / frame_rate(video)
                done = self._demo([video], "--no-video", "--detector", model, "--end", seconds)
                show(
                    f"{video.parent.name}, {model.name}",
                    f"{done.fps:.1f} fps, {done.fps / peer.fps:.2f} times",
                    done,
                )

    def files(self) -> None:
        """Reading each form of saved detections, at the usual size and at ten times that"""
        print(run("benchmarks/inputs.py", "files", self.folder / "forms").text, end="")

    def video(self) -> None:
        """demo.py with the annotated video"""
        peer = self._peer("Ultralytics, defaults", "--frames", SLOW_PEER_FRAMES, "--save")
        done = self._demo([video.parent for video in self.videos])
        show("GTR+", f"{done.fps:.1f} fps, {done.fps / peer:.2f} times", done)

    def update(self) -> None:
        """Tracker.update on mot17-val's detections, and on 100 and 1,000 made-up objects"""
        script = "benchmarks/trackers_update.py"
        done = run(script, self.data / "mot17-val", python=self.args.peers_python)
        print(*(line for line in done.text.splitlines() if line.startswith("  ")), sep="\n")

    def track(self) -> None:
        """track() on a small video and on a 1080p one"""
        for video in (*sorted(self.data.glob("tud-dev/*/video.mp4"))[-1:], self._shortest()):
            done = run("benchmarks/stage_costs.py", "track", self.weights, video, *self.placement)
            show(video.parent.name, f"{done.fps:.1f} fps", done)

    def stages(self) -> None:
        """Where the time goes, on a 1080p video"""
        script = "benchmarks/stage_costs.py"
        print(run(script, "stages", self.weights, self._shortest(), *self.placement).text, end="")

    def start(self) -> None:
        """Start-up, at its best of a few runs"""
        first = "-c", FIRST_RESULT, self.videos[0], self.weights, self.args.device
        for label, command in (("--help", ("demo.py", "--help")), ("first result", first)):
            done = min((run(*command) for _ in range(2)), key=lambda done: done.seconds)
            show(label, f"{done.seconds:.2f} s", done)
        for label, code in FIRST_UPDATE.items():
            runs = (run("-c", code, python=self.args.peers_python) for _ in range(3))
            done = min(runs, key=lambda done: done.seconds)
            show(f"first update, {label}", f"{done.seconds:.2f} s", done)
        done = run("-c", FIRST_UPDATE["GTR+"], NUMBA_CACHE_DIR=str(self.folder / "cold"))
        show("first update ever", f"{done.seconds:.2f} s", done)

    def training(self) -> None:
        """train_net.py with the shipped model's config, on cars-train"""
        sets = "DATASETS.TRAIN", ["cars-train"], "DATASETS.TRAIN_RATIOS", [1], "DATASETS.TEST", "[]"
        done = self._train_net(
            *sets, "SOLVER.MAX_ITER", TRAINING_ITERATIONS, "SOLVER.WARMUP_ITERS", 0
        )
        rate = done.number(r"\(([\d.]+) s / it\)")
        show(
            f"{TRAINING_ITERATIONS} iterations",
            f"{rate:.3f} s each, {done.seconds:.1f} s in all",
            done,
        )

    def evaluation(self) -> None:
        """train_net.py --eval-only, start-up included"""
        for name in ("tud-dev", "mot17-val"):
            done = self._train_net("--eval-only", "DATASETS.TEST", [name])
            show(name, f"{done.seconds:.1f} s", done)

    def long(self) -> None:
        """demo.py --no-video on a long 1080p video, and on several under torchrun"""
        video = remux(self._shortest(), self.folder / "long.mp4", LONG_REPEATS)
        done = self._demo([video], "--no-video")
        frames = done.number(r"(\d+) frames")
        show(f"one video of {frames:.0f} frames", f"{done.fps:.1f} fps", done)
        for count in self.args.processes:
            copies = [self.folder / f"{count}-{index}.mp4" for index in range(count)]
            for copy in copies:
                copy.symlink_to(video)
            torchrun = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", count
            done = self._demo(copies, "--no-video", launcher=torchrun)
            show(f"{count} videos, a process each", f"{done.fps:.1f} fps", done)

    def agreement(self) -> None:
        """HOTA with the detector in plain PyTorch, and on its fast path"""
        sequences, output = [video.parent for video in self.videos], self.folder / "own"
        run(
            "benchmarks/plain_yolo.py",
            self.weights,
            *sequences,
            "--output",
            output,
            *self.placement,
        )
        show("plain", f"{self._hota():.2f}")
        self._demo(sequences, "--no-video")
        show("fast", f"{self._hota():.2f}")

    def _shortest(self) -> Path:
        return min(self.videos, key=lambda video: video.stat().st_size)

    def _demo(
        self,
        sources: list[Path],
        *options: object,
        launcher: tuple[object, ...] = (),
        classes: bool = True,
    ) -> Run:
        shutil.rmtree(self.folder / "own", ignore_errors=True)
        files = "--input", *sources, "--output", self.folder / "own"
        detector = "--detector", self.weights, *("--classes", "0") * classes, *self.placement
        return run(*launcher, "demo.py", *files, *detector, *options)

    def _scored(self, options: str) -> Run:
        done = self._demo([video.parent for video in self.videos], "--no-video", *options.split())
        show(f"GTR+, {options}", f"{done.fps:.1f} fps, HOTA {self._hota():.2f}", done)
        return done

    def _peer(self, label: str, *options: object) -> float:
        arguments = self.weights, *self.videos, "--output", self.folder / "peer", *self.placement
        done = run("benchmarks/ultralytics_video.py", *arguments, *options)
        hota = "" if "--frames" in options else f", HOTA {self._hota('peer'):.2f}"
        show(label, f"{done.fps:.1f} fps{hota}", done)
        return done.fps

    def _train_net(self, *options: object) -> Run:
        arguments = "--config-file", "configs/gtr_plus.yaml", *options, "OUTPUT_DIR", self.folder
        return run("train_net.py", *arguments, DETECTRON2_DATASETS=str(self.data))

    def _hota(self, name: str = "own") -> float:
        """Of our latest run, or the peer's. Scored apart, to keep this process small."""
        run("-c", SCORE, self.data / "mot17-val", self.folder / name, report := self.folder / "r")
        return json.loads((report / "scores.json").read_text())["runs"][name]["combined"]["HOTA"]


def main() -> None:
    usual = ["tracks", "video", "update", "track", "stages", "start", "training", "evaluation"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the data root, with mot17-val, tud-dev and cars-train")
    add("--detector", type=Path, required=True, help="YOLO weights")
    parts = [*usual, "tiles", "still", "models", "files", "long", "agreement"]
    add("--parts", nargs="+", choices=parts, default=usual, help="default: up to evaluation")
    add("--device", default="cpu")
    add("--image-size", type=int, default=640)
    add("--processes", type=int, nargs="*", default=[2], help="counts for the part 'long'")
    add("--peers-python", default=sys.executable, help="an interpreter with boxmot and trackers")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Path(folder))
        for part in (getattr(benchmark, name) for name in args.parts):
            print(part.__doc__, flush=True)
            part()


if __name__ == "__main__":
    main()
