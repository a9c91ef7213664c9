"""Draws the characters that OpenCV's font lacks, such as CJK, with a font of the system."""

import logging
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONT_SUFFIXES = ".ttf", ".ttc", ".otf", ".otc"
NONCHARACTER = "\uffff"  # no font has it, so it gives the glyph for missing characters
PROBE_SIZE = 16
SIZE_PER_HEIGHT = 1.15  # the font size that matches OpenCV's text of a given height


def render_with_system_font(text: str, height: int) -> np.ndarray | None:
    """Render text that OpenCV cannot.

    Args:
        text: one line.
        height: in pixels, that OpenCV's font would have.

    Returns:
        (height, width) coverage from 0 to 255. None if OpenCV's font will do, or no other does.
    """
    characters = frozenset(filter(_is_missing_in_opencv, text))
    if not characters or (path := _find_font(characters)) is None:
        return None
    font = ImageFont.truetype(path, max(round(SIZE_PER_HEIGHT * height), 1))
    return _render_text(text, font)


def _render_text(text: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    left, top, right, bottom = map(int, font.getbbox(text))
    image = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(image).text((-left, -top), text, fill=255, font=font)
    return np.asarray(image)


@cache
def _is_missing_in_opencv(character: str) -> bool:
    """OpenCV draws a question mark for each such character, or for each of its bytes."""
    if character.isascii():
        return False
    images = []
    for text in (character, "?", "?" * len(character.encode())):
        images.append(image := np.zeros((40, 100), np.uint8))
        cv2.putText(image, text, (5, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,))
    return any(np.array_equal(images[0], image) for image in images[1:])


@lru_cache(1024)
def _find_font(characters: frozenset[str]) -> Path | None:
    for path in _list_font_files():
        try:
            font = ImageFont.truetype(path, PROBE_SIZE)
            missing_glyph = _render_text(NONCHARACTER, font)
            # The label also holds a name's digits and totals.
            glyphs = (_render_text(character, font) for character in (*characters, "0", "a"))
            if not any(np.array_equal(glyph, missing_glyph) for glyph in glyphs):
                return path
        except OSError:  # a damaged font, or one with bitmaps of fixed sizes
            continue
    logging.getLogger(__name__).warning(
        f"no installed font has the characters {''.join(sorted(characters))}, so the video shows ? "
        "for them; install one such as Noto Sans CJK"
    )
    return None


def _list_font_files() -> Iterator[Path]:
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (`Path.home` raises if there is none)
    directories = (
        Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share", "fonts"),
        home / ".fonts",
        Path("/usr/local/share/fonts"),
        Path("/usr/share/fonts"),
        home / "Library/Fonts",
        Path("/Library/Fonts"),
        Path("/System/Library/Fonts"),
        Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts"),
    )
    for directory in directories:
        paths = (path for path in directory.rglob("*") if path.suffix.lower() in FONT_SUFFIXES)
        # Upright faces of regular weight have the shortest names, apart from that word.
        yield from sorted(paths, key=lambda path: (len(path.stem.replace("Regular", "")), path))
