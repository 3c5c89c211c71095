"""The two DTensor passes, and the facts that they share with `eqsat.dtensor`."""
