"""A camera on loopback that speaks HTTP and RTSP, and that a test can stall, cut or switch off."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import count

import av
import cv2
from helpers import render

FPS, SIZE = 30, (160, 96)
PASSWORD = "s3cret"
BOX = (40, 20, 70, 80)
(IMAGE,) = render([[BOX]], SIZE)
DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    "a=rtpmap:96 H264/90000\r\na=control:video\r\n"
)


class Camera(socketserver.ThreadingTCPServer):
    """`state` is "up", "stalled" (silent, but connected) or "down" (it hangs up)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Client)
        self.state, self.connections, self.recording = "up", 0, b""
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.stem = re.sub(r"\W", "_", self.host)
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def url(self, kind, password=PASSWORD):
        scheme = "rtsp" if kind == "rtsp" else "http"
        return f"{scheme}://me:{password}@{self.host}/{kind}?key={PASSWORD}"

    def __exit__(self, *_):
        self.state = "down"
        self.shutdown()
        self.server_close()


class _Client(socketserver.StreamRequestHandler):
    timeout = 60

    def handle(self):
        self.server.connections += 1
        with suppress(OSError, av.FFmpegError):  # the client left
            while self.server.state != "down" and (lines := self._read_request()):
                method, target, protocol = lines[0].split()
                headers = dict(line.split(": ", 1) for line in lines[1:])
                self.opening = f"{protocol} {{}}\r\nCSeq: {headers.get('CSeq', 0)}\r\n"
                login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
                if headers.get("Authorization") != f"Basic {login}":
                    self._reply('WWW-Authenticate: Basic realm="a"', status="401 Unauthorized")
                elif method == "DESCRIBE":
                    self._reply("Content-Type: application/sdp", body=DESCRIPTION.encode())
                elif method in ("OPTIONS", "SETUP"):
                    self._reply("Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
                else:
                    return getattr(self, "_send_" + re.search(r"(\w+)\?", target)[1])()

    def _read_request(self):
        return list(iter(lambda: self.rfile.readline().decode().strip(), ""))

    def _reply(self, *headers, status="200 OK", body=b""):
        """A `body` of None has no end."""
        headers += () if body is None else (f"Content-Length: {len(body)}",)
        text = self.opening.format(status) + "".join(f"{line}\r\n" for line in (*headers, ""))
        self.wfile.write(text.encode() + (body or b""))

    def _ticks(self):
        """The numbers of the frames to send, in real time. Each connection counts from 0."""
        start = time.monotonic()
        for tick in count():
            time.sleep(max(start + tick / FPS - time.monotonic(), 0))
            if self.server.state == "down":
                return
            if self.server.state == "up":
                yield tick

    def _packets(self, encoder):
        encoder.width, encoder.height = SIZE
        encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, FPS)
        encoder.options = {"tune": "zerolatency", "preset": "ultrafast", "g": "5", "threads": "1"}
        for tick in self._ticks():
            picture = av.VideoFrame.from_ndarray(IMAGE, "bgr24")
            picture.pts, picture.time_base = tick, Fraction(1, FPS)
            yield from encoder.encode(picture)

    def _send_recording(self):
        self._reply(body=self.server.recording)

    def _send_mjpeg(self):
        self._reply("Content-Type: multipart/x-mixed-replace; boundary=next", body=None)
        jpeg = cv2.imencode(".jpg", IMAGE)[1].tobytes()
        part = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        for _ in self._ticks():
            self.wfile.write(part.encode() + jpeg + b"\r\n")

    def _send_ts(self):
        self._reply("Content-Type: video/mp2t", body=None)
        with av.open(self.wfile, "w", "mpegts", {"flush_packets": "1"}) as container:
            stream = container.add_stream("libx264", FPS)
            for packet in self._packets(stream.codec_context):
                packet.stream = stream
                container.mux(packet)

    def _send_rtsp(self):
        """Each H.264 unit is one RTP packet, inside the RTSP connection."""
        self._reply("Session: 1")
        numbers = count()
        for packet in self._packets(av.CodecContext.create("libx264", "w")):
            units = re.split(b"\0\0\0?\1", bytes(packet))[1:]
            for unit in units:
                kind, stamp = 96 | 128 * (unit is units[-1]), packet.pts * 90_000 // FPS
                rtp = struct.pack("!BBHII", 128, kind, next(numbers) % 2**16, stamp, 1) + unit
                self.wfile.write(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
