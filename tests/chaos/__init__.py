"""Faults, memory and endurance, on real servers. docs/faults.md says how to run them."""
