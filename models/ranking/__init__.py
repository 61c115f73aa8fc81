"""From a query to a ranked list. Start at `pipeline`, which calls the stages in order."""
