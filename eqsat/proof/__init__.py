"""Proving and refuting value rules. See docs/proofs.md."""
