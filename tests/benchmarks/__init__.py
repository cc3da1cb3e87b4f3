"""The benchmark behind docs/performance.md: `make bench`. Every server that it loads is one that it started."""
