"""What well-known programs do with their arguments."""
