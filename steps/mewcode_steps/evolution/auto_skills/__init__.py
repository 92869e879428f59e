"""How generated skills are stored, screened and offered."""
