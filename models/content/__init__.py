"""What the catalogue says of each item, as sparse TF-IDF vectors that need no training."""
