"""A scripted model, for tests that need no provider."""
