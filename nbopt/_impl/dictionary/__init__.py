"""The drivers of nbopt.dictionary."""
