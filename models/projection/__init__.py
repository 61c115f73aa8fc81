"""Looking at what the models have learned: a map of the items, a user's path across it, and a walk."""
