"""Where the answers to identical requests are kept."""
