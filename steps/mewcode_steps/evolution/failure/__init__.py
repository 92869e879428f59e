"""Skills written from failures that recur, and kept only if forks of those runs do better with them."""
