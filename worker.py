"""`TurnstepPlugin`, and the worker."""
