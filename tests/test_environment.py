"""`make setup` builds an environment about which neither pip nor Ultralytics warns."""

import runpy
import sys
from types import ModuleType

import yaml
from helpers import ROOT


def test_torchvision_is_pinned_to_release_for_pytorch():
    specs = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    versions = dict(spec.split("=") for spec in specs if isinstance(spec, str) and "=" in spec)
    assert versions["torchvision"] == f"0.{int(versions['pytorch'].removeprefix('2.')) + 15}"


def test_formatter_requirement_is_removed_and_package_cache_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", ModuleType("rattler"))  # only the bootstrap has it
    original = "Requires-Dist: black==21.4b2\nRequires-Dist: yacs\n"
    (cached := tmp_path / "cached").write_text(original)
    installed = tmp_path / "lib/python3.13/site-packages/detectron2-0.6.dist-info/METADATA"
    installed.parent.mkdir(parents=True)
    installed.hardlink_to(cached)
    runpy.run_path(ROOT / "tools/create_env.py")["remove_formatter_requirement"](tmp_path)
    assert installed.read_text() == "Requires-Dist: yacs\n"
    assert cached.read_text() == original
