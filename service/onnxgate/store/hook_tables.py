"""The tables of webhooks and check services."""
