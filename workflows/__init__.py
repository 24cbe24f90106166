"""Deterministic code: the calls that workflows embed, and the conversation."""
