"""The optional networks of a version, which read a user's history: encoders, and the next n items."""
