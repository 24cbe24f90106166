"""Agent Script: text to `schemas.Agent`, with diagnostics."""
