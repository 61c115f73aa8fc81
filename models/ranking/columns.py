"""The names of the ranker's features. A version's network refers to them by number, so new ones go at the end."""

from enum import IntEnum, auto


class Column(IntEnum):
    # Amounts, which become log2(1 + x).
    PAIR_COUNT = 0
    PAIR_SECONDS = auto()
    PAIR_EVENTS = auto()
    PAIR_RANK = auto()
    PAIR_PERIOD = auto()
    PAIR_VISITS = auto()
    PAIR_BEFORE_LAST = auto()
    PAIR_OVERTAKEN = auto()
    ITEM_COUNT = auto()
    ITEM_SECONDS = auto()
    ITEM_EVENTS = auto()
    ITEM_AGE = auto()
    USER_COUNT = auto()
    USER_SECONDS = auto()
    USER_GAP = auto()
    USER_VISIT = auto()
    USER_BASKET = auto()
    USER_RUN = auto()
    LAST_COUNT = auto()
    # Shares, which become log2(FLOOR + x).
    PAIR_RECENT = auto()
    PAIR_HABIT = auto()
    PAIR_FOLLOWS = auto()
    PAIR_NEARBY = auto()
    PAIR_HOUR = auto()
    PAIR_DAY = auto()
    USER_FORWARD = auto()
    USER_BACKWARD = auto()
    NEXT = auto()
    NEXT_BUT_ONE = auto()
    PREVIOUS = auto()
    AHEAD_LAST = auto()
    AHEAD_NEAR = auto()
    AHEAD_FAR = auto()
    BEHIND_LAST = auto()
    BEHIND_NEAR = auto()
    BEHIND_FAR = auto()
    BLEND = auto()
    # Taken as they are.
    PAIR_SEEN = auto()
    PAIR_LAST = auto()
    PAIR_IN_VISIT = auto()
    PAIR_VALUE = auto()
    PAIR_FIRST_TYPE = auto()
    PAIR_SECOND_TYPE = auto()
    PAIR_THIRD_TYPE = auto()
    ITEM_FAST = auto()
    ITEM_MEDIUM = auto()
    ITEM_SLOW = auto()
    ITEM_ENTRY = auto()
    ITEM_NOVEL = auto()
    ITEM_REPEATS = auto()
    ITEM_VALUE = auto()
    USER_REPEATS = auto()
    USER_STAYS = auto()
    USER_POPULARITY = auto()
    LAST_POPULARITY = auto()
    LAST_TYPE = auto()
    LAST_VALUE = auto()
    CATEGORY_LAST = auto()
    CATEGORY_RECENT = auto()
    # From the embeddings.
    JODIE = auto()
    JODIE_GAP = auto()
    JODIE_STAY = auto()
    JODIE_USER = auto()
    JODIE_LAST = auto()
    TUNED_LAST = auto()
    TUNED_HABIT = auto()
    CTDNE_USER = auto()
    CTDNE_LAST = auto()
    CTDNE_RECENT = auto()
    ITEM_TRAINED = auto()
    ENCODER = auto()


COLUMNS = len(Column)
FIRST_SHARE = int(Column.PAIR_RECENT)
FIRST_PLAIN = int(Column.PAIR_SEEN)
FIRST_EMBEDDED = int(Column.JODIE)
FLOOR = 1e-4


class Source(IntEnum):
    """Where a candidate came from. Replies give the name in lower case."""

    HISTORY = 0
    TRANSITION = auto()
    COOCCURRENCE = auto()
    JODIE = auto()
    CTDNE = auto()
    ENCODER = auto()
    TRENDING = auto()
    CATALOGUE = auto()
    REQUEST = auto()
