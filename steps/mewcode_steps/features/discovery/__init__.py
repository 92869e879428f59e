"""Tools that requests leave out, and that the model finds when it needs them."""
