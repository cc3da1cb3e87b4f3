#!/usr/bin/env python3
"""The `foldline` command, from a checkout."""

from config.cli import main

if __name__ == "__main__":
    main()
