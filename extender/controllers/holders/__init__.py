"""The controllers of holders: the pods that keep shared cards from being handed out whole."""
