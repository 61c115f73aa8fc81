"""The table of routes, and the handlers that do more than call one method of the engine."""
