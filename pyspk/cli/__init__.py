"""The `pyspk` command: options, logging and exit codes."""
