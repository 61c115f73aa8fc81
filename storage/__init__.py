"""What is stored: records, the log, the temporal graph, snapshots, versions and files."""
