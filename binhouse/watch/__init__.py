"""How a running sync is doing, for people and for Prometheus.

The pipeline tells a `Monitor` what happens. Threads of their own (`surveys`) add what has to be
asked of a server. A `Report` is all of that at one moment, and the metrics, the page and
`binhouse status` are three ways to show one. Making a report never waits for a server.
"""
