"""Helper processes for the part of an append that needs neither the run's lock nor its past. They have no Django."""
