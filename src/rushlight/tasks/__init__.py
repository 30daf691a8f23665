"""Pre- and post-processing of images and text, driven by the assets that a file carries."""
