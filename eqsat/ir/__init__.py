"""Operations, values, types, attributes, diagnostics and the verifier."""
