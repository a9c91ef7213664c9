"""Finds and downloads Ultralytics checkpoints."""

import re
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

from gtr_plus.errors import InputError
from gtr_plus.utils.atomic import cache_entry
from gtr_plus.utils.cache import cache_folder

RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
OFFICIAL_NAME = re.compile(r"(yolo|rtdetr)[\w-]+(\.pt)?")
RETRAINED_NAME = re.compile(r"yolov5[nsmlx]6?|yolov3(-tiny|-spp)?")  # released with a final u
TIMEOUT_SECONDS = 15


class DownloadError(InputError):
    pass


def find_weights(name: str) -> Path:
    """A file, or else an official model, which is downloaded once."""
    if Path(name).is_file():
        return Path(name)
    if not OFFICIAL_NAME.fullmatch(name):
        raise InputError(f"{name}: no such detector file")
    stem = name.removesuffix(".pt")
    path = cache_folder() / f"{stem}{'u' if RETRAINED_NAME.fullmatch(stem) else ''}.pt"
    if not zipfile.is_zipfile(path):  # missing or truncated
        url = f"{RELEASE_URL}/{path.name}"
        try:
            with (
                cache_entry(path) as draft,
                urllib.request.urlopen(url, None, TIMEOUT_SECONDS) as reply,
            ):
                draft.write_bytes(content := reply.read())
                if not content.startswith(b"PK"):  # such as a proxy's login page
                    raise OSError("the reply is not a checkpoint")
        except (OSError, HTTPException) as error:
            raise DownloadError(f"could not download {path.name} ({error})") from error
    return path
