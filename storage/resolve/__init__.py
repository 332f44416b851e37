"""Works out the rows that the binlog implies but does not hold."""
