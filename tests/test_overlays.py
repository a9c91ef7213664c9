"""The labels of regions, and characters that OpenCV's font lacks."""

import numpy as np
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from gtr_plus import TrackCounter
from gtr_plus.counting.regions import Regions
from gtr_plus.io.overlays import draw_regions
from gtr_plus.io.visualization import draw_label, make_label


def draw_zone(top, background):
    regions = Regions.from_coordinates(zones={"bay": (50, top, 300, top, 300, 200, 50, 200)})
    image = np.full((240, 320, 3), background, np.uint8)
    draw_regions(image, regions, TrackCounter.from_regions(regions).totals())
    return image


def write_block_font(path, characters):
    """Write a font in which each of `characters` is a filled square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(point)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "block"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (500, 0), "block": (1000, 0)})
    builder.setupHorizontalHeader(ascent=1000, descent=0)
    builder.setupNameTable({"familyName": "Block", "styleName": "Regular"})
    builder.setupPost()
    path.parent.mkdir()
    builder.save(path)


def test_zone_label_is_outside_the_zone_or_translucent():
    image = draw_zone(top=100, background=0)
    assert image[75:95, 55:150].any()
    assert not image[104:196, 54:296].any()
    dark, bright = (draw_zone(top=0, background=value)[4:16, 55:150] for value in (0, 200))
    assert np.median(bright.astype(int) - dark) >= 80


def test_cjk_label_uses_a_system_font(tmp_path, monkeypatch):
    write_block_font(tmp_path / "fonts/block.ttf", "入口0a")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    label = make_label("入口", 1.0)
    assert label.glyphs.mean() > 200
    image = np.full((30, 30, 3), 255, np.uint8)
    for corner in ((-10, -10), (10, 10), (100, 100)):  # each is cut off by the image's border
        draw_label(image, label, corner, (255, 255, 255))
    assert not image[[2, 25], [2, 25]].any()
    assert make_label("porte é Ж", 1.0).glyphs is None
