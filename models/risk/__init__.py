"""Early warning: the chance that a user changes state, or falls silent."""
