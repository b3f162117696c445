"""What the routes of all subjects share. The pages use parts of it too."""
