"""Names the hardware that a comparison runs on."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path


def gpu() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    return found.stdout.partition("\n")[0] if found.returncode == 0 else None


def processor() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


def describe() -> str:
    return ", ".join(filter(None, (gpu(), processor())))


def default_device() -> str:
    return "cuda" if gpu() else "cpu"
