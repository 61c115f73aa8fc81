"""From the log to live state, and from live state to answers."""
