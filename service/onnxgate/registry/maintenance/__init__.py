"""Looking after a registry: deleting, collecting, verifying, backing up and watching."""
