"""What a user may hand to compile, other than a name on the hub or a .ptl file."""
