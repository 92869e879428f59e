"""Templates, and the field types that may hold them."""
