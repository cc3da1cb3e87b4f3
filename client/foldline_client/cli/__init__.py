"""The `foldline-client` command: gates that need no code."""
