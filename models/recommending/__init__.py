"""Filling a slot on a page: each kind of list, the rules that shape it, and its reasons. Start at `lists`."""
