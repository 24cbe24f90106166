"""Agentforce's Agent API, as another way into the customer's side of a conversation."""
