"""Finding NVRTC and cuBLAS in NVIDIA's wheels."""

import os
import sys

from ._native import add_library_folder


def add_cuda_libraries() -> None:
    for entry in sys.path:
        for package in ("cu13", "cuda_nvrtc", "cublas"):
            if os.path.isdir(folder := os.path.join(entry, "nvidia", package, "lib")):
                add_library_folder(os.path.abspath(folder))
