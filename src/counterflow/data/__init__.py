"""Training data: datasets, frame buffers, batches and teachers' labels."""
