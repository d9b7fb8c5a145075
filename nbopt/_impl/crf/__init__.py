"""The drivers of nbopt.hocrf and nbopt.fcrf."""
