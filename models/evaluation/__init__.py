"""Accuracy on a held-out end of the stream, measured through the code that serves."""
