"""From a history to a ranked list: evidence, candidates, features, then a small network."""
