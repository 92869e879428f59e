"""Child processes that never outlive their run."""
