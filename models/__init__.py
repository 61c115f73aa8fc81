"""What is learned: CTDNE, JODIE, signals, the ranker, training and evaluation."""
