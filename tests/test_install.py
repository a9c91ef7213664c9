"""The wheel, in a new virtual environment that has its declared dependencies and nothing else.

`make test` names the Python of `.python-version` in PLAIN_PYTHON, and pip then downloads those.
Otherwise they are links to this environment's copies.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from helpers import ROOT, python, render, walkers, write_sequence, write_video
from packaging.requirements import Requirement

from gtr_plus.detectors.yolo.library import import_ultralytics
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.sources.opening import open_source


def link_requirements(package, extras, folder, linked):
    for requirement in map(Requirement, package.requires or []):
        marker, key = requirement.marker, (requirement.name, *requirement.extras)
        wanted = not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if wanted and key not in linked:
            linked.add(key)
            needed = distribution(requirement.name)
            for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (folder / name).is_symlink():
                    (folder / name).symlink_to(needed.locate_file(name))
            link_requirements(needed, requirement.extras, folder, linked)


class Environment:
    def __init__(self, folder, wheel):
        self.folder = folder
        own = os.environ.get("PLAIN_PYTHON")
        subprocess.run([own or sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (self.packages,) = folder.glob("lib/*/site-packages")
        install = "install", "--no-compile", *["--no-deps"] * (not own), wheel
        python("-m", "pip", "--python", folder, *install, env=self.variables)
        if not own:
            link_requirements(distribution("gtr-plus"), (), self.packages, set())

    @property
    def variables(self):
        return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(self, program, *arguments, status=0, **variables):
        command = self.folder / "bin" / program, *arguments
        options = {"cwd": self.folder, "env": self.variables | variables}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools would reuse what earlier builds left in a clone."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("gtr_plus", "configs"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("plain"), wheel)


def test_the_wheel_holds_every_file_of_the_package_and_the_configs(wheel):
    files = [path for name in ("gtr_plus", "configs") for path in (ROOT / name).rglob("*")]
    assert not any(path.is_symlink() for path in files)  # Windows checks them out as text
    expected = {
        "gtr_plus/" + path.relative_to(ROOT).as_posix().removeprefix("gtr_plus/")
        for path in files
        if path.is_file() and path.parent.name != "__pycache__" and not path.name.startswith(".")
    }
    assert {"gtr_plus/py.typed", "gtr_plus/configs/gtr_plus.yaml"} < expected
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_it_finds_its_own_configs(plain):
    code = "from gtr_plus.checkpoint import SHIPPED_CONFIGS; print(SHIPPED_CONFIGS)"
    folder = Path(plain.run("python", "-c", code).stdout.strip())
    assert folder.is_relative_to(plain.packages)
    assert (folder / "gtr_plus.yaml").is_file()


def test_it_tracks_a_video_and_scores_the_result(plain, tmp_path):
    scene, out = walkers(20), tmp_path / "out"
    sequence = write_sequence(tmp_path / "truth/walk", scene)
    write_video(sequence / "video.mp4", render(scene))
    plain.run("gtr-plus", "track", "--input", sequence, "--detections", "det", "--output", out)
    assert len(list(open_source(out / "walk.mp4").frames())) == len(scene)
    done = plain.run("gtr-plus", "eval", "--gt", sequence.parent, "--results", out, "--output", out)
    header, *_, total = (line.split() for line in done.stdout.splitlines())
    assert float(total[header.index("HOTA")]) > 85
    assert "walk" in (out / "report.html").read_text()


def test_the_yolo_extra_is_enough_to_detect(sample_clip, yolo_weights, tmp_path):
    (packages := tmp_path / "packages").mkdir()
    link_requirements(distribution("gtr-plus"), ["yolo"], packages, set())
    options = "--input", sample_clip, "--detector", yolo_weights, "--classes", "person", "--end", 1
    python(
        "-S",
        "demo.py",
        *options,
        "--output",
        tmp_path,
        env=os.environ | {"PYTHONPATH": str(packages)},
    )
    assert len(set(read_boxes(tmp_path / "sample.txt").ids)) >= 3


def test_an_onnx_export_runs_without_pytorch(plain, sample_clip, yolo_weights, tmp_path):
    model = import_ultralytics().YOLO(shutil.copy(yolo_weights, tmp_path))
    export = model.export(format="onnx", simplify=False, imgsz=320)
    options = "--input", sample_clip, "--detector", export, "--classes", "person", "--end", "1"
    plain.run("gtr-plus", "track", *options, "--output", tmp_path)
    assert len(set(read_boxes(tmp_path / "sample.txt").ids)) >= 3
    assert not list(plain.packages.glob("torch*"))


def test_stored_trackers_open_without_pytorch_or_name_its_extra(plain):
    code = f"""
from gtr_plus import InputError, Tracker
tracker = Tracker(weights="open")
tracker.update([[0, 0, 40, 90, 0.9, 0]])
tracker.save("saved.pth")
print(Tracker.load("saved.pth").update([[2, 0, 42, 90, 0.9, 0]]).ids)
Tracker.load({str(ROOT / "tests/stored/0.3.0/tracker.pth")!r}).update([], [])
try: Tracker(weights={str(ROOT / "tests/stored/0.3.0/model.pth")!r})  # of another shape
except InputError as error: print(error)
"""
    ids, error = plain.run("python", "-c", code).stdout.splitlines()
    assert ids == "[1]" and "'.[torch]'" in error


TRACK = "gtr-plus", "track", "--input", "clip.mp4", "--output", "out"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (TRACK, "'.[yolo]'"),
        ((*TRACK, "--detector", "facebook/detr-resnet-50"), "'.[hf]'"),
        ((*TRACK, "--opts", "TRACKER.LOOK_AHEAD", "0"), "`make setup`"),
        (("gtr-plus", "train", "--data", "."), "`make setup`"),
        (("python", ROOT / "ablate.py"), "`make setup`"),
        (("python", ROOT / "train_net.py", "--help"), "`make setup`"),
    ],
    ids=["yolo", "hf", "config", "train", "ablate", "train_net"],
)
def test_what_is_missing_is_named_in_one_line_with_how_to_get_it(plain, command, advice):
    write_video(plain.folder / "clip.mp4", render(walkers(2)))
    (line,) = plain.run(*command, status=1).stderr.splitlines()
    assert advice in line


def test_importing_the_training_layer_says_how_to_get_detectron2(plain):
    code = "try: import gtr_plus.training\nexcept ImportError as error: print(error)"
    assert "`make setup`" in plain.run("python", "-c", code).stdout
