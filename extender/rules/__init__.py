"""What the extender decides, as pure functions: no I/O, clock or state."""
