"""Sets up the CPU's threads for a command."""

import os

from .._runtime.cores import usable_threads

# How often an idle OpenMP thread checks for work before it sleeps. GCC's default is 300,000.
SPIN_COUNT = 3000


def limit_spinning() -> None:
    """Call this before importing torch: OpenMP reads its settings as it loads.

    On a busy machine, a thread that spins holds the core that the thread it waits for needs.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))


def set_count(threads: int | None) -> None:
    import torch

    # torch's own default is the physical cores, but it does not look at a container's quota.
    torch.set_num_threads(threads or usable_threads(torch.get_num_threads()))
