"""The size limits that all readers share."""

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_COLUMNS = 200_000
MAX_STEPS = 1_000_000
MAX_CATEGORIES = 100  # of one categorical feature
MAX_INDICATOR_VALUES = 1_000_000_000  # its rows x categories
