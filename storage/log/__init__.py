"""The log: its records, the stores that keep it, and its backups and snapshots."""
