"""The methods that take a model of images from a photograph to its answer."""
