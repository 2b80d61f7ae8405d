"""The `extender` command. Heavy imports wait until a command needs them, so that `validate` starts fast."""
