"""A whole Edge Impulse export: its blocks, its network and its anomaly detector."""
