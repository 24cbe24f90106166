"""What a worker is told: the settings in its environment, and `turnstep.toml`."""
