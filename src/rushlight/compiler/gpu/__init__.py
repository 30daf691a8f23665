"""Plans a region for any GPU: its kernels, their schedules, and where its tensors lie."""
