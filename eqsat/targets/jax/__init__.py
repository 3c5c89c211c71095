"""JAX as a target: the host is a callback without state, and control flow stays on the device."""
