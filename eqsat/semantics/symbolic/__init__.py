"""Tensors of unknown size and contents, for z3. See docs/proofs.md."""
