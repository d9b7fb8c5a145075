"""The table of workloads, a file per module. It feeds both asv and ``make bench``."""
