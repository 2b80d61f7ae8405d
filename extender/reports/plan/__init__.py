"""What a ratio would gain and break. It needs memory and owners too, which the ledger does without."""
