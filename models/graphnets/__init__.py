"""Graph networks. This file imports nothing, so that only those who use one of them load torch."""
