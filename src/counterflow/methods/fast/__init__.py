"""The default tracker: a learned pyramidal Lucas-Kanade with two views of each point."""
