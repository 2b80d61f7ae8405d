"""The two mutating webhooks, as functions from a request to a decision. Nothing here knows of HTTP."""
