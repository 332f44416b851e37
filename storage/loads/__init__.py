"""Puts files into a table of the user's own, so that readers see all of a load or none."""
