"""One module a framework. Each imports its framework, so import only the one you use."""
