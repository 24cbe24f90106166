"""Everything that reads, checks or simplifies a JSON Schema."""
