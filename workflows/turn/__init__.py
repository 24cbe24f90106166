"""The rules of a turn. Nothing here knows Temporal, or does I/O."""
