"""The board's own process. It imports nothing of hilgate, so that it starts quickly."""
