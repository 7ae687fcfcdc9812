"""Speed and memory, each as a ratio to a peer in one run. See docs/performance.md."""

import os

THREADS = 2

# Set before NumPy or a peer is loaded, and inherited by the commands that are timed.
os.environ.update(
    OPENBLAS_NUM_THREADS=str(THREADS),
    ORT_DISABLE_TELEMETRY="1",
    TF_CPP_MIN_LOG_LEVEL="3",
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
