"""The files a run works on."""
