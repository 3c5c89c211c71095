"""The only code that touches egglog: rule files, facts, saturation and extraction."""
