"""Makes Python behave within a sandbox's limits. A module has all of this in place, and a unit test during each run."""
