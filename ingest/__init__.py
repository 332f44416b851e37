"""MySQL to changes."""
