"""The guard loop. Flows decide and wait for nothing; two drivers, sync and async, do the work."""
