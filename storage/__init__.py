"""Changes to ReplacingMergeTree tables."""
