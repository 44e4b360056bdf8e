"""SEA-RAFT (Wang et al., 2024): the dense student that the Opt-CWM paper distils into."""
