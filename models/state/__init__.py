"""What queries read: the state that all versions share, and what each version adds."""
