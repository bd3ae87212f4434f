"""viperlite on the board."""
