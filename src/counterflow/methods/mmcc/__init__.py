"""MMCC (Epstein, Wu, Schmid and Sun, 2021): what comes next, learned from cycles in narrated video."""
