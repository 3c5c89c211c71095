"""What is particular to one runtime: its ops, its effects, and the form of a split program."""
