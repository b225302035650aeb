"""Error rates and the report."""
