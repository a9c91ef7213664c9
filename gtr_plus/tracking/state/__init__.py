"""What the tracker remembers: of each track, and of the whole scene."""
