"""The examples of a page of the manual run, in order, and print what it says."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["python.md", "polars.md"])
def test_the_examples(run_python, device, page):
    assert run_python("".join(blocks(page, "python")), PLANFUSE_DEVICE=device).stdout == "".join(blocks(page, "text"))
