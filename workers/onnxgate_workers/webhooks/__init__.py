"""Send the outbox: webhooks, and requests to check services."""
