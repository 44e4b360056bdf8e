"""From a motion model's matches to long tracks and dense flow."""
