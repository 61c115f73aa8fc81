"""Continuous-time dynamic network embeddings (Nguyen et al., WWW 2018): skip-gram on walks that respect time."""
