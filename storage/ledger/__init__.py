"""What the log's records mean: applying them to the graph, replaying them, and compacting them."""
