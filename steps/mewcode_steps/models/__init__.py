"""Messages in no vendor's form, the providers, and the choice among them."""
