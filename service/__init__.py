"""What users run: the engine, the REST API, background jobs, the CLI and the dashboard."""
