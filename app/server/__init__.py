"""The HTTP API over conversations, and the chat page that it serves."""
