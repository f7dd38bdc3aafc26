"""Copies a compilation database with one command for each of our sources, and lists those."""

import json
import re
import sys
from pathlib import Path

GCC_ONLY = r" -(mstringop-strategy=libcall|fno-align-jumps|freorder-blocks-algorithm=simple)"


def main(build: str, target: str) -> None:
    folder = Path(build).resolve()
    commands = json.loads((folder / "compile_commands.json").read_text())
    by_source = {(folder / command["file"]).resolve(): command for command in commands}
    ours = {path: command for path, command in by_source.items() if folder not in path.parents}
    text = re.sub(GCC_ONLY, "", json.dumps(list(ours.values())))
    (Path(target) / "compile_commands.json").write_text(text)
    print(*(path.relative_to(Path.cwd()) for path in ours), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
