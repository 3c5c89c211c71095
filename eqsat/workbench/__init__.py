"""Tools for those who write rules. docs/workbench.md is the guide."""
