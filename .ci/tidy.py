"""Runs clang-tidy on a CMake tree's sources, each once: kernels only as compiled for AVX2."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(tree: Path, jobs: int) -> int:
    text = (tree / "compile_commands.json").read_text()
    commands = json.loads(text.replace(" -fira-region=all", ""))  # Only gcc knows it.
    commands.sort(key=lambda entry: "-DRECURRA_TARGET=avx2 " in entry["command"])
    by_source = {entry["file"]: entry for entry in commands}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps([*by_source.values()]))
        tidy = [Path(sys.executable).with_name("clang-tidy"), "--quiet", "-p", folder]
        tidy.append("--extra-arg=-Wno-unknown-warning-option")
        # clang-tidy comes with no omp.h.
        headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True)
        tidy.append(f"--extra-arg=-idirafter{headers.strip()}")
        runs = pool.map(lambda source: subprocess.run([*tidy, source], check=False), by_source)
        return 1 if sum(run.returncode != 0 for run in runs) else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
