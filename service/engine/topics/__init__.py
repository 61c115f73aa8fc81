"""The engine's queries and commands, a module for each topic, with their requests and replies."""
