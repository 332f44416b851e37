"""Reading whole tables while the binlog is followed."""
