"""Many fits on workers, and checkpoints."""
