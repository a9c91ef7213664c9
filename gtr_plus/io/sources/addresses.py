"""Cameras and URLs. A URL may hold a password anywhere but in its host, so only that is shown."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from gtr_plus.errors import InputError
from gtr_plus.utils.hashing import fingerprint

SourceName = str | int | os.PathLike[str]
SCHEMES = "rtsp", "rtsps", "http", "https"
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# Mistyped URLs too, such as those that lack the scheme or went through `Path`.
URL_LIKE = re.compile(r"://|^[a-z]{3,}:/|^[^/\\]+:[^\\].*@", re.IGNORECASE)
# With an @ after the host, it is unclear where the password ends, so this does not match.
URL_PARTS = re.compile(
    r"(?P<scheme>\w+://)(?P<login>[^/?#]*@)?"
    r"(?P<host>(?:(?:[\w.-]|\$\{\w+\})+|\[[\da-fA-F:]+\])(?::(?:\d+|\$\{\w+\}))?)"
    r"(?P<path>[/?#][^@]*)?"
)
SECRET_PARAMETER = re.compile(
    r"(pass|pwd|secret|token|key|auth|sig|user|login|session|expire)[a-z]*=.*?(?=[&;/]|_[a-z]+=|$)",
    re.IGNORECASE,
)
TAG_LENGTH = 6  # hexadecimal digits


@dataclass(frozen=True)
class Address:
    target: str | int = field(
        repr=False
    )  # a URL with its variables unexpanded, or a camera's index
    label: str  # for messages
    name: str  # for files

    def expand_url(self) -> str:
        """Return the URL with each ${NAME} replaced by that environment variable.

        A value in the login, or after "=" in the query, is percent-encoded.

        Raises:
            InputError: if a variable is not set, or the scheme is not supported.
        """
        template = str(self.target)

        def expand_variable(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise InputError(f"{self.label} needs the environment variable {match[1]}")
            value = os.environ[match[1]]
            prefix = template[: match.start()]
            if "@" in template[match.end() :] and re.fullmatch(r"\w+://[^/?#]*", prefix):
                return quote(os.fsencode(value), safe=":")
            if "?" in prefix and prefix.endswith("="):
                return quote(os.fsencode(value), safe="")
            return value

        url = VARIABLE.sub(expand_variable, template)
        starts = tuple(f"{scheme}://" for scheme in SCHEMES)
        if not url.startswith(starts):
            raise InputError(f"{self.label} is no file, and a URL starts with {', '.join(starts)}")
        return url


class _TaggedUrl(str):
    """A URL whose label and name end in `tag`."""

    tag: str


def read_address(source: SourceName) -> Address | None:
    """None for a path. A file or directory that exists wins, even if it is named "0"."""
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if "://" not in text and not isinstance(source, int) and os.path.lexists(text):
        return None
    if re.fullmatch(r"[0-9]{1,3}", text) and not isinstance(source, Path):
        return Address(int(text), f"camera {text}", f"camera{text}")
    if parts := URL_PARTS.fullmatch(text):
        label = parts["scheme"] + parts["host"]
        name = re.sub(r"\W+", "_", parts["host"]).strip("_")
    elif variable := VARIABLE.match(text):
        label = variable[0]
        name = variable[1]
    elif URL_LIKE.search(text):
        label = "the given URL"
        name = "stream"
    else:
        return None
    if isinstance(source, _TaggedUrl):
        return Address(text, f"{label} [{source.tag}]", f"{name}_{source.tag}")
    return Address(text, label, name)


def safe_label(source: str) -> str:
    return address.label if (address := read_address(source)) else source


def tag_colliding_urls[Name: SourceName](sources: Iterable[Name]) -> list[Name | str]:
    """Distinguish the URLs that would share a name, such as the channels of one recorder.

    Args:
        sources: those of one run.

    Returns:
        An equal list. For such a URL, `read_address` appends a hash of it to the label and the
        name. The hash depends neither on the order of the sources nor on credentials.
    """
    results: list[Name | str] = list(sources)
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for index, address in enumerate(map(read_address, results)):
        if address and isinstance(address.target, str):
            groups[address.name.casefold()][index] = address.target
    for group in (group for group in groups.values() if len(group) > 1):
        tag_counts: Counter[str] = Counter()
        for index, url in group.items():
            tag = _compute_tag(url)
            tag_counts[tag] += 1
            tagged_url = _TaggedUrl(url)
            # Equal tags belong to URLs that differ only in their credentials.
            tagged_url.tag = tag if tag_counts[tag] == 1 else f"{tag}-{tag_counts[tag]}"
            results[index] = tagged_url
    return results


def _compute_tag(url: str) -> str:
    """Hash `url` without its credentials, which a hash would let an attacker guess offline."""
    without_login = re.sub(r"(^|(?<=://))(?!\w+://).*@", "", url, count=1)
    return fingerprint(SECRET_PARAMETER.sub("", without_login))[:TAG_LENGTH]
