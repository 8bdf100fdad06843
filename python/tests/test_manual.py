"""The examples of docs/python.md run, in order, and print what the page says."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/python.md"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)


def test_the_examples(run_python, device):
    assert run_python("".join(blocks("python")), PLANFUSE_DEVICE=device).stdout == "".join(blocks("text"))
