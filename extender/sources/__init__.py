"""Where the ledger's contents come from: the API server or a file. Nothing here decides anything."""
