"""Other libraries' kernels, wrapped so that they can be timed beside ours."""
