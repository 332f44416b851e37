"""The stream of messages, carried through one Kafka partition. docs/kafka.md has the format."""
