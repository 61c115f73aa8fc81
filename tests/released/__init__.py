"""Stores that each release wrote, what it answered from them, and the shapes of the stored formats."""
