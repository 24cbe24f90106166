"""The workflow that takes turns durably, and its client."""
