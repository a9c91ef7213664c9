"""Everything that has state: filters, the window, life cycles and `Tracker`."""
