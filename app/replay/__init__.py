"""Playing recorded conversations against another version of their agent."""
