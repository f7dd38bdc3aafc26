"""Judges the NEON kernels' innermost loops with llvm-mca, on any machine.

    python -m bench.neon [--compiler aarch64-linux-gnu-gcc] [--mca llvm-mca-19]

For each core it gives a loop's cycles, its arithmetic as a share of the core's peak, and its speed
as a share of its own limit: the time that its vector arithmetic, loads and stores alone must take.
Everything is taken to be in the L1 cache.
"""

import argparse
import re
import subprocess
from dataclasses import dataclass, field
from itertools import pairwise

from bench import ROOT

PIPES = {"neoverse-n1": 2, "neoverse-v1": 4}
# The functions to report, by their source in kernels/cpu.
KERNELS = {
    "matrix/strip": r"strip_[456]_4",
    "winograd/product": r"strip_[56]_4",
    "winograd/lines": r"(input|result|final_result)_(4|6|8|9|12)",
    "window/groups": r"multiply",
    "window/depthwise": r"tile_[357]_[12]_(8|14)",
    "recurrent/product": r"tile_\d_2",
    "recurrent/recurrent": r"lstm|gru",
}
FLAGS = ["-O2", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", "-D_GNU_SOURCE"]
ARITHMETIC = re.compile(r"f(ml[as]|add|sub|mul|max|min|div)\s+v")
ACCESS = re.compile(r"(ld|st)u?[rp]\s+q")
STORE = re.compile(r"stu?[rp]\s+q")
SPILL = re.compile(r"(ld|st)u?[rp]\s+q.*\[sp")
BRANCH = re.compile(r"(b|b\.?[a-z]{2}|cbn?z|tbn?z)\s.*?(\.L\w+)$")
ITERATIONS = 100


@dataclass(eq=False)
class Block:
    instructions: list[str] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)


def count(pattern: re.Pattern[str], instructions: list[str]) -> int:
    return sum(bool(pattern.match(instruction)) for instruction in instructions)


def read_blocks(assembly: str) -> list[Block]:
    """A function's basic blocks, entry first."""
    blocks = [Block()]
    labels: dict[str, Block] = {}
    for line in (line.split("//")[0].strip() for line in assembly.splitlines()):
        is_label = line.endswith(":")
        if line and not is_label and line[0] not in ".#":
            blocks[-1].instructions.append(line)
        if is_label or line == "ret" or BRANCH.match(line):
            blocks.append(Block())
        if is_label:
            labels[line[:-1]] = blocks[-1]
    for block, following in pairwise(blocks):
        last = block.instructions[-1] if block.instructions else "nop"
        if branch := BRANCH.match(last):
            block.successors.append(labels[branch[2]])
        if last.split()[0] not in ("b", "br", "ret"):
            block.successors.append(following)
    return blocks


def find_loops(blocks: list[Block]) -> dict[Block, set[Block]]:
    """Each loop's blocks, by its header."""
    predecessors = {block: [b for b in blocks if block in b.successors] for block in blocks}
    loops: dict[Block, set[Block]] = {}
    seen: set[Block] = set()

    def visit(block: Block, path: set[Block]) -> None:
        seen.add(block)
        for successor in block.successors:
            if successor in path:
                body, pending = loops.setdefault(successor, {successor}), [block]
                while pending:
                    if (member := pending.pop()) not in body:
                        body.add(member)
                        pending += predecessors[member]
            elif successor not in seen:
                visit(successor, path | {successor})

    visit(blocks[0], {blocks[0]})
    return loops


def merit(instructions: list[str]) -> int:
    return 4 * count(ARITHMETIC, instructions) - len(instructions)


def best_way_round(header: Block, body: set[Block]) -> list[str]:
    """The path through a loop with much arithmetic and little else."""
    paths: dict[Block, list[str]] = {}

    def path_from(block: Block) -> list[str]:
        if block not in paths:
            ways = [[] if b is header else path_from(b) for b in block.successors if b in body]
            paths[block] = block.instructions + max(ways, key=merit)
        return paths[block]

    return path_from(header)


def hottest_loop(assembly: str) -> list[str]:
    loops = find_loops(read_blocks(assembly))
    innermost = [head for head, body in loops.items() if len(body & loops.keys()) == 1]
    return max((best_way_round(head, loops[head]) for head in innermost), key=merit, default=[])


def simulate(mca: str, core: str, loop: list[str], figure: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return float(re.findall(figure + r":\s+([\d.]+)", report)[0])


def judge(mca: str, core: str, loop: list[str]) -> str:
    cycles = simulate(mca, core, loop, "Total Cycles") / ITERATIONS
    needed = [i for i in loop if (ARITHMETIC.match(i) or ACCESS.match(i)) and not SPILL.match(i)]
    # A store's data also passes through a vector pipe, which llvm-mca's throughput leaves out.
    slots = count(ARITHMETIC, loop) + count(STORE, needed)
    limit = max(simulate(mca, core, needed, "Block RThroughput"), slots / PIPES[core])
    peak = count(ARITHMETIC, loop) / PIPES[core]
    return f"{cycles:12.1f} {peak / cycles:5.0%} {limit / cycles:5.0%}"


def compile_functions(compiler: str, source: str) -> dict[str, str]:
    command = [compiler, *FLAGS, "-DISA_SUFFIX=neon", "-DBUILD_NEON", f"-I{ROOT}", "-S", "-o-"]
    assembly = subprocess.check_output([*command, ROOT / f"kernels/cpu/{source}.c"], text=True)
    return dict(re.findall(r"^(\w+):\n(.*?)^\t\.size\t\1,", assembly, re.MULTILINE | re.DOTALL))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.neon", description=__doc__)
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--mca", default="llvm-mca-19")
    arguments = parser.parse_args()
    print(" " * 47, *(f"{core:>24}" for core in PIPES))
    print(f"{'loop':40} spills", *(f"{'cycles':>12}  peak limit" for _ in PIPES))
    for source, names in KERNELS.items():
        for name, assembly in compile_functions(arguments.compiler, source).items():
            if not re.fullmatch(names, name):
                continue
            loop = hottest_loop(assembly)
            if not count(ARITHMETIC, loop):
                continue
            verdicts = (judge(arguments.mca, core, loop) for core in PIPES)
            print(f"{source + ' ' + name:40} {count(SPILL, loop):6}", *verdicts)


if __name__ == "__main__":
    main()
