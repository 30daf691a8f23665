"""What torch.export takes and gives, read without changing it."""
