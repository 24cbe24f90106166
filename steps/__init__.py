"""Activities, and all I/O."""
