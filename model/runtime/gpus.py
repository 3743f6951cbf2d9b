"""Checks a training job against the GPUs of this machine."""

from qtag.schemas.errors import QtagError


def check_gpu_count(local_worker_count: int, gpu_count: int) -> None:
    """Raise QtagError if this machine has GPUs, but fewer than workers: NCCL refuses two ranks on one device."""
    if 0 < gpu_count < local_worker_count:
        raise QtagError(
            f"{local_worker_count} training workers run on a machine with {gpu_count} GPU(s), and each needs its own. "
            "Lower train.workers (--nproc-per-node under torchrun), or set train.device=cpu."
        )
