"""Runs a page's ```python and ```sh blocks in order, as one reader would: `python run_page.py PAGE`."""

import re
import subprocess
import sys
from pathlib import Path


def blocks_of(page):
    """The language, first line and text of each."""
    text = Path(page).read_text(encoding="utf-8")
    for found in re.finditer(r"(?ms)^```(python|sh)\n(.*?)^```$", text):
        yield found[1], text.count("\n", 0, found.start(2)), found[2]


if __name__ == "__main__":
    page, names = sys.argv.pop(), {"__name__": "__main__"}
    for language, line, code in blocks_of(page):
        print(f"{page}:{line}", flush=True)
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
