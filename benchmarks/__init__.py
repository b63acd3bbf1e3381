"""`make bench`: verbfleet beside its peers, measured in one run. docs/performance.md has the method."""
