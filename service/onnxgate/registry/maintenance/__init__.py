"""Operating a registry: deletion, garbage collection, fsck, backups, health and metrics."""
