"""What a worker needs as a process of its own: checks at start-up, probes, logs and a drain."""
