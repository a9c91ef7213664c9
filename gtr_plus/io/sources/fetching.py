"""Reads the files that an HLS playlist names. FFmpeg drops its certificates for them."""

import ssl
import string
import urllib.request
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import quote, unquote, urljoin, urlsplit

MAX_RESOURCE_BYTES = 2**28


class Resource(NamedTuple):
    content: bytes  # empty if it cannot be read
    location: str  # after any redirects


class Fetcher(Protocol):
    def resolve_location(self, base: str, reference: str) -> str:
        """Return the location of `reference`, which the playlist at `base` names."""

    def fetch_resource(self, location: str, start: int = 0, end: int | None = None) -> Resource:
        """Read the bytes from offset `start` up to `end`. By default, all."""


class FileFetcher:
    """For a local playlist, which must not reach the network."""

    def resolve_location(self, base: str, reference: str) -> str:
        return str(Path(base).parent / reference.removeprefix("file:"))

    def fetch_resource(self, location: str, start: int = 0, end: int | None = None) -> Resource:
        try:
            if Path(location).is_file():  # reading a pipe or a device could block
                with Path(location).open("rb") as file:
                    file.seek(start)
                    return Resource(file.read(_limit_size(start, end)), location)
        except OSError:
            pass
        return Resource(b"", location)


class HttpFetcher:
    """For a remote playlist, which must not reach local files.

    The login in a URL is sent only to that host and port.

    Args:
        certificates: the file of the trusted authorities.
        timeout: the seconds for which a server may be silent.
    """

    def __init__(self, certificates: str, timeout: float) -> None:
        self._timeout = timeout
        self._logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        self._opener = urllib.request.OpenerDirector()  # the default one opens file: and ftp: too
        self._opener.addheaders = [("User-Agent", "gtr-plus")]
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificates)),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPBasicAuthHandler(self._logins),
            urllib.request.HTTPDigestAuthHandler(self._logins),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def resolve_location(self, base: str, reference: str) -> str:
        try:
            return urljoin(base, reference)
        except ValueError:
            return ""

    def fetch_resource(self, location: str, start: int = 0, end: int | None = None) -> Resource:
        try:
            request = urllib.request.Request(self._register_login(location))
            if end is not None:
                request.add_header("Range", f"bytes={start}-{end - 1}")
            with self._opener.open(request, timeout=self._timeout) as response:
                if start and response.status != HTTPStatus.PARTIAL_CONTENT:
                    response.read(start)  # the server ignores ranges
                size = _limit_size(start, end)
                content = response.read(size)
                if len(content) < size and response.length:
                    raise IncompleteRead(content, response.length)
                return Resource(content, response.url)
        except (OSError, HTTPException, ValueError):
            return Resource(b"", location)

    def _register_login(self, url: str) -> str:
        """Store any login in `url` for its origin, and return `url` without it."""
        original = urlsplit(url)
        parts = original._replace(netloc=original.netloc.rpartition("@")[2])
        if original.username is not None:
            login = unquote(original.username), unquote(original.password or "")
            self._logins.add_password(None, f"{parts.scheme}://{parts.netloc}/", *login)
        return quote(parts.geturl(), safe=string.punctuation)


def _limit_size(start: int, end: int | None) -> int:
    return MAX_RESOURCE_BYTES if end is None else min(end - start, MAX_RESOURCE_BYTES)
