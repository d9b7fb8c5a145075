"""Commands for those who work on nbopt."""
