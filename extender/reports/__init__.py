"""Answers for people, as data. Nothing here changes the ledger or formats for a terminal."""
