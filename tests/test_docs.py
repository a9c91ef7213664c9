"""Runs the docs' examples and follows their links. docs/contributing.md gives the conventions."""

import argparse
import glob
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import cv2
import numpy as np
import pytest
from helpers import ROOT, WhiteBoxDetector, render, saved_yolo, walkers, write_sequence, write_video
from markdown_it import MarkdownIt

from gtr_plus import cli
from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.detectors import load_detector
from gtr_plus.inference import loading, many
from gtr_plus.training import load_config
from gtr_plus.training.perception import system

PAGES = [
    "README.md",
    "datasets/README.md",
    *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/*.md")),
]
SCENE = walkers(12)


class Block(NamedTuple):
    page: str
    line: int
    text: str
    runs: bool

    def __str__(self):
        return f"{self.page}:{self.line}"


def read_page(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    found = []
    for before, token in pairwise(read_page(page)):
        if token.type == "fence" and token.info in languages:
            runs = not (before.content.startswith("<!-- not run") or "://" in token.content)
            found.append(Block(page, token.map[0] + 1, token.content, runs))
    return found


def commands(block):
    """Each as its words, without the variables that it sets."""
    for line in block.text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        for is_operator, part in groupby(words, {"&&", "||", "|", ">"}.__contains__):
            command = list(part)
            while command and re.match(r"\w+=", command[0]):
                del command[0]
            if command and not is_operator:
                yield command


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in (loading, system):
        monkeypatch.setattr(module, "load_detector", lambda *_, **__: WhiteBoxDetector())
    write_video("clip.mp4", render(SCENE))
    Path("frames").mkdir()
    for number, image in enumerate(render(SCENE[:4])):
        cv2.imwrite(f"frames/{number}.png", image)
    shutil.copytree(ROOT / "configs", "configs")


def make_named_files(block):
    for name in re.findall(r"DATA/[\w-]+", block.text):
        if not Path(name).exists():
            shutil.copy("clip.mp4", write_sequence(Path(name, "walk"), SCENE) / "video.mp4")
    for path in map(Path, re.findall(r"(?:\w[\w-]*/)*gtr_plus\.pth", block.text)):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SHIPPED_WEIGHTS, path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page, workspace, monkeypatch):
    monkeypatch.setattr(many, "load_detector", loading.load_detector)
    if any("import YOLO" in block.text for block in blocks(page, "python")):
        saved_yolo("yolov8n.pt", extras={"train_args": {"imgsz": 64}})
        monkeypatch.setattr(loading, "load_detector", load_detector)
    names = {"boxes": SCENE[0], "scores": np.full(4, 0.9), "frame": next(render(SCENE))}
    for block in blocks(page, "python"):
        code = compile("\n" * block.line + block.text, str(ROOT / page), "exec")
        if block.runs:
            make_named_files(block)
            exec(code, names)


class Parsed(Exception):
    """Stops a script once it has read its arguments."""


def parse_by_script(script, arguments, monkeypatch):
    def stop(parser, *given, parse=argparse.ArgumentParser.parse_args):
        raise Parsed(parse(parser, *given))

    with monkeypatch.context() as patch, pytest.raises(Parsed) as parsed:
        patch.setattr(argparse.ArgumentParser, "parse_args", stop)
        patch.setattr(sys, "argv", [str(script), *arguments])
        patch.syspath_prepend(script.parent)
        runpy.run_path(str(script), run_name="__main__")
    return parsed.value.args[0]


def check_config(args):
    options = vars(args)
    if options.get("config_file") or options.get("opts"):
        load_config(options.get("config_file"), options.get("opts") or ())


def check_gtr_plus(arguments, runs):
    arguments = [name for word in arguments for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    args = cli.build_parser().parse_args(arguments)
    check_config(args)
    if runs and args.command == "track" and not args.show and all(map(os.path.exists, args.input)):
        assert cli.main(arguments) == 0
        assert any(path.stat().st_size for path in args.output.iterdir() if path.is_file())
    if runs and args.command == "eval" and args.gt.exists():
        for folder in (folder for folder in args.results if not folder.exists()):
            folder.mkdir(parents=True)
            shutil.copy(args.gt / "walk/gt/gt.txt", folder / "walk.txt")
        assert cli.main(arguments) == 0


def check_command(words, runs, monkeypatch):
    program = Path(words[0]).name
    if program == "make":
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True)
    if program not in ("gtr-plus", "python", "python3", "torchrun", "docker") or "--help" in words:
        return
    for place, name in enumerate(words, 1):
        if Path(name).name == "gtr-plus":
            return check_gtr_plus(words[place:], runs)
        if name == "demo.py":
            return check_gtr_plus(["track", *words[place:]], runs)
        if name.endswith(".py"):
            if "parse_args(" in (ROOT / name).read_text():
                check_config(parse_by_script(ROOT / name, words[place:], monkeypatch))
            return


@pytest.mark.parametrize(
    "block", [b for page in PAGES for b in blocks(page, "sh", "bash")], ids=str
)
def test_shell_blocks_run_or_parse(block, workspace, monkeypatch):
    make_named_files(block)
    for words in commands(block):
        print("$", shlex.join(words))
        check_command(words, block.runs, monkeypatch)


def anchors(page):
    """As GitHub makes them."""
    titles = (b for a, b in pairwise(read_page(page)) if a.type == "heading_open")
    texts = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for part in (part for token in read_page(page) for part in token.children or ()):
        link = urlsplit(unquote(part.attrs.get("href") or part.attrs.get("src") or ""))
        target = (ROOT / page).parent / link.path if link.path else ROOT / page
        if not link.scheme and (
            not target.exists() or (link.fragment and link.fragment not in anchors(target))
        ):
            broken.append(link.geturl())
    assert not broken


@pytest.mark.parametrize("page", PAGES)
def test_pip_installs_by_path_or_url_with_extras_that_exist(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for line in re.findall(r"pip install [^`\n]*", (ROOT / page).read_text()):
        assert not re.search(r"""[ "']gtr[-_]plus(\[.*?\])?+(?! @|[-/])""", line)
        for extras in re.findall(r"(?:\.|gtr-plus)\[(.*?)\]", line):
            assert set(extras.split(",")) <= project["optional-dependencies"].keys()
