"""Long work on a store: importing, training and compacting."""
