"""The names of cameras, the variables in their URLs, and a camera that is down at the start."""

import math
from contextlib import closing

import pytest
from streams import PASSWORD, SIZE, Camera

from gtr_plus import InputError
from gtr_plus.io.sources import live
from gtr_plus.io.sources.addresses import read_address, tag_colliding_urls
from gtr_plus.io.sources.opening import open_source


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Camera() as camera:
        yield camera


def test_reconnect_retries_camera_that_is_down_at_start(camera, monkeypatch, caplog):
    def record_failure(self, error, original=live._Outage.record_failure):
        original(self, error)
        errors.append(error)
        camera.state = "up" if len(errors) >= 3 else "down"
        return 0

    errors = []
    url = camera.url("mjpeg")
    camera.state = "down"
    with pytest.raises(InputError, match="not a readable video"):
        open_source(url)
    with pytest.raises(InputError, match="gave up"):
        open_source(url, reconnect=1e-4)
    monkeypatch.setattr(live._Outage, "record_failure", record_failure)
    assert open_source(url, reconnect=math.inf).size == SIZE
    assert len(errors) == 3
    assert caplog.text.count("reconnecting for up to inf s") == 1
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize("protocol", ["rtsp", "mjpeg"])
def test_wrong_password_is_not_retried(camera, protocol):
    with pytest.raises(InputError, match="401") as caught:
        open_source(camera.url(protocol, "wrong"), reconnect=5)
    assert "gave up" not in str(caught.value)


def test_password_is_read_from_environment(camera, monkeypatch):
    url = camera.url("mjpeg", "${CAMERA_PASSWORD}")
    with pytest.raises(InputError, match="needs the environment variable CAMERA_PASSWORD"):
        open_source(url, reconnect=math.inf)
    monkeypatch.setenv("CAMERA_PASSWORD", PASSWORD)
    source = open_source(url)
    with closing(source.frames()) as frames:
        assert next(frames).size == SIZE
    assert source.name == camera.stem


@pytest.mark.parametrize(
    ("template", "value", "url", "label"),
    [
        ("rtsp://me:${A}@host/a", "p@/#%", "rtsp://me:p%40%2F%23%25@host/a", "rtsp://host"),
        ("rtsp://${A}@host/a", "me:p?", "rtsp://me:p%3F@host/a", "rtsp://host"),
        ("http://host/a?k=${A}&b=$A", "p&+=", "http://host/a?k=p%26%2B%3D&b=$A", "http://host"),
        ("http://host/${A}", "a/b?${A}", "http://host/a/b?${A}", "http://host"),
        ("rtsp://${A}:554/a", "gate", "rtsp://gate:554/a", "rtsp://${A}:554"),
        ("${A}", "rtsp://me:p@host/a", "rtsp://me:p@host/a", "${A}"),
    ],
)
def test_variables_expand_in_url_and_not_in_label(monkeypatch, template, value, url, label):
    monkeypatch.setenv("A", value)
    address = read_address(template)
    assert address.expand_url() == url
    assert address.label == label


@pytest.mark.parametrize(
    "template",
    [
        "rtsp://me:{password}@host:554/channels/{channel}",
        "http://host:554/video?pwd={password}&channel={channel}",
        "rtsp://host:554/user=me_password={password}_channel={channel}",
    ],
)
def test_cameras_on_one_port_get_stable_distinct_names(template):
    def get_names(password, channels):
        urls = [template.format(password=password, channel=channel) for channel in channels]
        addresses = map(read_address, tag_colliding_urls(urls))
        return [(address.name, address.label) for address in addresses]

    names = get_names(PASSWORD, [1, 2])
    assert names == get_names("changed", [3, 2, 1])[:0:-1]
    assert all(name.startswith("host_554_") for name, _ in names)
    assert PASSWORD not in str(names)
    for column in zip(*get_names(PASSWORD, [1, 2, 2]), strict=True):
        assert len(set(column)) == 3


def test_sources_with_distinct_names_are_unchanged():
    sources = ["rtsp://host:554/a", "rtsp://host:555/a", "a.mp4", "a.mp4", 0]
    assert list(map(read_address, tag_colliding_urls(sources))) == list(map(read_address, sources))
