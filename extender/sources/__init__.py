"""Where the state comes from: the API server or a file. Nothing here decides anything."""
