"""What a run's model calls cost: which calls there were, the price of each, and their sums."""
