"""Which place to believe, and when to give no position."""
