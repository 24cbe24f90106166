"""Declaring actions, finding their bindings, and the activities that run them."""
