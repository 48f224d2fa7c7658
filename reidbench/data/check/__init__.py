"""`data check`: what it finds, and how that is shown."""
