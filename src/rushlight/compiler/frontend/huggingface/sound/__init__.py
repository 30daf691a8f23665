"""The methods and settings that take a model of sound from samples to its answer."""
