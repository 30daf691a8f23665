"""What the host of any GPU decides: whether a plan is sound and fits, and which tiles it takes."""
