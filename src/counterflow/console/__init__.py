"""What every command shares: common options, progress bars and tables."""
