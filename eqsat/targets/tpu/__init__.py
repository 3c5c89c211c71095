"""TensorFlow on a TPU, where the host runs a program of its own beside the device."""
