"""Talking to MySQL: connections, packets, and what the server says about itself."""
