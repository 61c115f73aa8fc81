"""The fault suite: deployments of real processes, writers that keep accounts, and the faults to inflict."""
