"""The shared store: the log, blobs and leases in Redis."""
