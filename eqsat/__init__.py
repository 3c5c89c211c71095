"""Split TPU programs between host and device by equality saturation."""
