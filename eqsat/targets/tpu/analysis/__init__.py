"""TensorFlow's static analyses: devices, aliases, effects and trip counts."""
