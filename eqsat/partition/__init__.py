"""The optimiser behind `eqsat partition`. docs/partition.md is the guide."""
