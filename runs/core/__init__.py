"""Events, changes, the fold and diffs as plain Python: no Django, no storage, no clock."""
