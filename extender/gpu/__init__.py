"""The GPU rules, as pure functions: what a share asks for, and which cards it gets."""
