"""The one owner of state. Sources write to it and the rest read it; it does no I/O."""
