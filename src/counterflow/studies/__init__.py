"""Jobs that join several parts: scoring, timing, flow for a whole video."""
