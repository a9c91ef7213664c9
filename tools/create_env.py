"""Build environment.yml into a folder, on a machine that has no conda.

usage: create_env.py PREFIX    (needs py-rattler and PyYAML; the Makefile supplies them)

It takes the CUDA builds where there is a GPU. As in conda, CONDA_OVERRIDE_CUDA=12.9 stands in for
a driver of that version, and an empty value for none.
"""

import asyncio
import re
import shlex
import subprocess
import sys
from pathlib import Path

import rattler
import yaml

ROOT = Path(__file__).resolve().parents[1]


async def install_conda_packages(specs: list[str], channels: list[str], prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    has_gpu = any(package.into_generic().name.normalized == "__cuda" for package in machine)
    build = "cuda*" if has_gpu else "cpu*"
    specs = [*specs, f"detectron2 * {build}", f"pytorch * {build}"]
    records = await rattler.solve(channels, specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def remove_formatter_requirement(prefix: Path) -> None:
    """Remove `black` from Detectron2's pip metadata, as conda-forge has from its dependencies.

    Detectron2 pins a beta of 2021 to print lazy configs, and pip reports its absence as an error.
    """
    for path in prefix.glob("lib/python*/site-packages/detectron2-*.dist-info/METADATA"):
        metadata = re.sub(rb"(?m)^Requires-Dist: black\b.*\n", b"", path.read_bytes())
        path.unlink()  # it is a hard link into the package cache
        path.write_bytes(metadata)


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    environment = yaml.safe_load((ROOT / "environment.yml").read_text())
    *specs, pip_section = environment["dependencies"]
    asyncio.run(install_conda_packages(specs, environment["channels"], prefix))
    remove_formatter_requirement(prefix)
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, *shlex.split(" ".join(pip_section["pip"]))], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
