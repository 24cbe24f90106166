"""What a worker needs to serve: its agents, checks at start-up, probes, heartbeats, logs, a codec and a drain."""
