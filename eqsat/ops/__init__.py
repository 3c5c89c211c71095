"""Facts about TensorFlow: its ops, devices, meshes and effects."""
