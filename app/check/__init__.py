"""What `turnstep check` looks for in an agent that loads, and the views that it prints."""
