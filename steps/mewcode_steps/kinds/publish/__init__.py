"""`publish`: hands the results of a run to the world, once."""
