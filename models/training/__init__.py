"""How a model version is made: embeddings, then the ranker, then the gate."""
