"""HTTP: who may call, the wire formats, and the server. No rule is decided here."""
