"""Texts as vectors. Only `service` and `sources` can be imported without the extra `embeddings`."""
