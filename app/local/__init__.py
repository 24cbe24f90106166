"""A Temporal server and a model on this machine, for those who have neither."""
