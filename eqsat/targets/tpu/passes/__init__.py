"""The passes. Each small file names its rules and supplies their facts; rules/ does the rest."""
