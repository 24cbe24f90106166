"""`Model`, the three that speak an OpenAI-compatible API, and the way to a provider."""
