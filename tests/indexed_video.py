"""Tiny videos in which a frame's grey level encodes its index."""

import av
import numpy as np

FPS = 20
BLACK_LEVEL = 16


def write_indexed_video(path, indices, x264="keyint=5", options=None, width=64, first_pts=0):
    """`x264` holds the encoder's parameters, and `options` the muxer's."""
    with av.open(str(path), "w", options=options or {}) as container:
        parameters = {"x264-params": f"scenecut=0:b-adapt=0:qp=1:threads=1:{x264}"}
        stream = container.add_stream("libx264", FPS, parameters, width=width, height=48)
        for pts, index in enumerate(indices, first_pts):
            planes = np.full((72, width), 128, np.uint8)
            planes[:48] = BLACK_LEVEL + index
            planes[40:48] = np.random.default_rng(index).integers(16, 235, (8, width))
            image = av.VideoFrame.from_ndarray(planes, "yuv420p")
            image.pts = pts
            container.mux(stream.encode(image))
        container.mux(stream.encode())
    return path


def get_indices(frames):
    lumas = (frame.picture.to_ndarray()[:16] for frame in frames)
    return [round(luma.mean()) - BLACK_LEVEL for luma in lumas]


def assert_consecutive_frames(frames, indices):
    """Assert that the frames show `indices`, with no gap in their numbers or timestamps."""
    assert get_indices(frames) == list(indices)
    assert [frame.number for frame in frames] == list(range(1, len(frames) + 1))
    np.testing.assert_allclose(np.diff([frame.timestamp for frame in frames]), 1 / FPS, atol=2e-3)
