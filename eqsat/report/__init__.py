"""Pictures of a partition, as a page or in a notebook. docs/reports.md is the guide."""
