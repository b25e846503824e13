"""Runs the benchmark scripts, each in a separate process."""

import argparse
import subprocess
import sys
from pathlib import Path

from startup import ENGINE_SCRIPT, run_timing_script

DEVICE_BENCHMARKS = ["tagging", "precision", "variants", "classification", "loglikelihood", "scaling", "meta_tuning"]
CPU_BENCHMARKS = ["requests_per_word", "leakage", "report", "startup"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=DEVICE_BENCHMARKS + CPU_BENCHMARKS, default=DEVICE_BENCHMARKS + CPU_BENCHMARKS
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--vllm-python", help="the Python executable of vLLM's environment")
    options = parser.parse_args()
    run_timing_script(ENGINE_SCRIPT)  # Compile the kernels first, so that no benchmark includes that time.
    failed = []
    for name in options.only:
        arguments = []
        if name in DEVICE_BENCHMARKS:
            arguments += ["--device", options.device]
        if name in DEVICE_BENCHMARKS and name != "meta_tuning":
            arguments += ["--dtype", options.dtype]
        if name == "tagging" and options.vllm_python:
            arguments += ["--vllm-python", options.vllm_python]
        print(f"## {name}", flush=True)
        if subprocess.run([sys.executable, "-u", Path(__file__).with_name(f"{name}.py"), *arguments]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
