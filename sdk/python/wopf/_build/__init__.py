"""What `wopf build` runs for a Python project, in an environment of its own that has componentize-py."""
