"""Random programs, and campaigns that check passes on them. See docs/fuzzing.md."""
