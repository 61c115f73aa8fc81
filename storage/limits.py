"""Limits on input, shared by the API and the file readers."""

ID_LENGTH = 256
TYPE_LENGTH = 64
EVENT_TYPES = 48  # in one request's list; a store has any number
FEATURES = 1024
MAGNITUDE = 1e30  # of `value` and each feature, so that they stay finite as float32

MILLISECONDS_FROM = 1e11
TIMESTAMP_BELOW = 1e14
FUTURE_SECONDS = 300.0

BODY_BYTES = 16 * 2**20
BATCH = 10_000
RESULTS = 1_000
HISTORY = 1_000

TITLE_LENGTH = 1_024
CATEGORIES = 32
ATTRIBUTES = 64
ATTRIBUTE_LENGTH = 4_096
ATTRIBUTE_VALUES = 100  # in a list
EMBEDDING = 3_072  # numbers
CATEGORY_DEPTH = 16  # the levels of a path that filters match

LINE_LENGTH = 16 * 2**20  # characters in a line of a file
COLUMNS = 4_096
WORKBOOK_BYTES = 2**30  # unpacked

LIVE_VERSIONS = 4
SCENARIOS = 1_000
RULE_ENTRIES = 32  # of pins, boosts or caps
