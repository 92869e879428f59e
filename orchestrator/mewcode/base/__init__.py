"""What every other part needs: errors, paths, the disk, text, units, usage, events and plugins."""
