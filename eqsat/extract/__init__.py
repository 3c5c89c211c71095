"""Choosing a node for each class of a plain graph, greedily or at the least cost."""
