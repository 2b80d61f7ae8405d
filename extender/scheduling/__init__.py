"""The scheduler's four verbs, applied to the ledger. Nothing here knows of HTTP."""
