"""The ids of events that came under one id, such as the products of an order. Stores hold their digests."""


def segment_id(message_id: str, place: int) -> str:
    """Of the product at `place` in a Segment message, whether that is sent to a server or imported."""
    return f"segment:{place}:{message_id}"


def entry_id(shared_id: str, place: int) -> str:
    """Of the entry at `place` in a list of items. The first has the id that an app would send with a single event."""
    return f"\x1f{place}:{shared_id}" if place else shared_id


def line_id(shared_id: str, item: str) -> str:
    """Of an event whose id is taken by an event with another item."""
    return f"\x1fitem:{item}\x1f{shared_id}"
