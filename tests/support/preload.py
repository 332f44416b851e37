"""Imported once by the process that warm ones are forked from."""

import gc
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numba.core.dispatcher

import storage.embedded  # noqa: F401

for module in [module for name, module in sys.modules.items() if name.startswith("ingest.kernels")]:
    for kernel in vars(module).values():
        if isinstance(kernel, numba.core.dispatcher.Dispatcher) and kernel.stats.cache_path:
            for signature, *_ in kernel._cache._cache_file._load_index():
                kernel.compile(signature)
gc.freeze()
