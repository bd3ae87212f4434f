"""The decoder's steps, for TFLite's operator and for the families that have none."""
