"""The runner: KV pages, the scheduler, sampling, text and CUDA graphs."""
