#!/usr/bin/env python
"""Track videos. This is `gtr-plus track`; see --help."""

import sys

from gtr_plus.cli import main

if __name__ == "__main__":
    sys.exit(main(["track", *sys.argv[1:]]))
