"""Imported once by the process that warm ones are forked from."""

import gc
import importlib
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numba.core.dispatcher

# Not `binhouse.sync`: its console would take on this process's terminal.
for name in (
    "binhouse.cli", "binhouse.pipeline", "binhouse.targets", "changes.kafka.source",
    "changes.kafka.target", "ingest.source", "rich.progress", "storage.embedded",
    "storage.server.engine",
):  # fmt: skip
    importlib.import_module(name)
for module in [module for name, module in sys.modules.items() if name.startswith("ingest.kernels")]:
    for kernel in vars(module).values():
        if isinstance(kernel, numba.core.dispatcher.Dispatcher) and kernel.stats.cache_path:
            for signature, *_ in kernel._cache._cache_file._load_index():
                kernel.compile(signature)
gc.freeze()
