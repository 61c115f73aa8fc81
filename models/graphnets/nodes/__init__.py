"""Networks that infer something about every node of a graph: its label, or its next state."""
