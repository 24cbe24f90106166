"""How a reply that is being written gets from the step to its readers, outside Temporal."""
