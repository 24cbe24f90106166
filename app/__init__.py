"""What people run. Nothing here is imported by users."""
