"""Evolution from success: guides that must keep saving turns."""
