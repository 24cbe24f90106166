"""The inside of `turnstep chat`."""
