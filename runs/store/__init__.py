"""How the log and its projections are kept. Writers go through `runs.log`, readers through `runs.selectors`."""
