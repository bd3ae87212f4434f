"""The decoder of detectors: `scan` or `cells` lists candidates, and `suppress` chooses."""
