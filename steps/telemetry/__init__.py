"""Spans and metrics, under OpenTelemetry's GenAI conventions. Without a provider, every call here does nothing."""
