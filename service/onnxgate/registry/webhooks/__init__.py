"""Requests that the registry sends out: webhooks, and calls to check services."""
