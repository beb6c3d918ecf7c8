"""The hardware and software of a run, as Linux reports them."""

import os
import platform
from importlib import metadata
from pathlib import Path

import recurra as rc

_PACKAGES = ("numpy", "torch", "onnxruntime", "openvino", "ai-edge-litert")


def _cpu_info() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def has_avx2() -> bool:
    return {"avx2", "fma"} <= set(_cpu_info().get("flags", "").split())


def byte_products_saturate() -> bool:
    """Whether this is an x86 processor without VNNI, whose 8-bit product overflows 16 bits."""
    flags = set(_cpu_info().get("flags", "").split())
    return "sse2" in flags and not flags & {"avx_vnni", "avx512_vnni"}


def cache_kib() -> dict[int, int]:
    """The size of each level of data cache."""
    return {
        int((index / "level").read_text()): int((index / "size").read_text().strip("K\n"))
        for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
        if (index / "type").read_text().strip() != "Instruction"
    }


def share_spent_waiting() -> float:
    """Of the time that this process has wanted a core, the share in which it had none."""
    running, waiting, _ = map(int, Path("/proc/self/schedstat").read_text().split())
    return waiting / (running + waiting)


def describe() -> dict[str, str]:
    info = _cpu_info()
    cpu = info.get("model name", platform.machine())
    if "cpu family" in info:
        cpu += f" (family {info['cpu family']}, model {info['model']})"
    return {
        "CPU": f"{cpu}, {len(os.sched_getaffinity(0))} cores",
        "Caches": ", ".join(f"L{level} {kib} KiB" for level, kib in cache_kib().items()),
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "recurra": f"{rc.__version__}, {rc.isa()} kernels",
        "Packages": ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES),
    }
