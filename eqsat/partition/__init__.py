"""The optimiser, for any target: from a `Problem` to a priced `Schedule`."""
