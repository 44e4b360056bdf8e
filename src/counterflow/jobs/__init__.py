"""Whatever joins several models or files: training, adapting, batches of videos, benchmarks and figures."""
