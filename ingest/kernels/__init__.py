"""Compiled decoders. They do no I/O."""
