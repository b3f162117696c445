"""The processes: the web application, its HTTP server, and the supervisor of child processes."""
