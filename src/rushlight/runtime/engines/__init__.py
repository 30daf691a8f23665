"""What stands behind a Model."""
