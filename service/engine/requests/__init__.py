"""The parts that several requests share, and how their IDs and filters become rows of the graph."""
