"""Tables, sessions, file storage and the broker."""
