"""Gets a graph from torch.export, over the operators that the importer knows."""
