"""Questions about state across runs, and the index that answers most of them."""
