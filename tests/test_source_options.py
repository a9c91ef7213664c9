"""Behaviour that spans the sources, the detectors and the pipeline."""

import pytest
from helpers import WhiteBoxDetector, walkers, write_sequence
from streams import PASSWORD, Camera

from gtr_plus import InputError, track_many, track_to_files
from gtr_plus.inference.loading import ModelOptions, load_models
from gtr_plus.io.sources.opening import open_source


def test_sequence_header_is_read_in_upper_case(tmp_path):
    directory = write_sequence(tmp_path / "a", walkers(3), fps=12)
    (directory / "seqinfo.ini").rename(directory / "SEQINFO.INI")
    assert open_source(directory).fps == 12


def test_cameras_on_one_port_keep_their_names_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Camera() as camera:
        urls = [camera.url("mjpeg").replace("/mjpeg", f"/{channel}/mjpeg") for channel in (1, 2)]
        for name, sources in (("first", urls), ("second", urls[::-1])):
            track_to_files(sources, tmp_path / name, WhiteBoxDetector(), video=False, end=0.1)
        camera.state = "down"
        labels = track_to_files(urls, tmp_path, WhiteBoxDetector()).failed
        with pytest.raises(InputError) as caught:
            list(track_many(urls, WhiteBoxDetector()))
    first, second = ({p.stem for p in tmp_path.glob(f"{n}/*.txt")} for n in ("first", "second"))
    assert first == second == {f"{camera.stem}_{label[-7:-1]}" for label in labels}
    assert len(first) == 2
    assert all(label in str(caught.value) and PASSWORD not in label for label in labels)


@pytest.mark.parametrize(("settings", "expected"), [({}, 0.7), ({"conf": 0.3}, 0.3)])
def test_explicit_conf_overrides_default_of_detector(settings, expected):
    detector = WhiteBoxDetector()
    detector.default_conf = 0.7
    models = load_models(ModelOptions(detector, settings=settings))
    assert models.checkpoint.settings.conf == expected
