"""The kinds of binding, one to a file."""
