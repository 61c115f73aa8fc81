"""JODIE (Kumar, Zhang and Leskovec, KDD 2019): user and item vectors that move at every event."""
