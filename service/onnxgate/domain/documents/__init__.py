"""The JSON and YAML that users write: from bytes to validated types."""
