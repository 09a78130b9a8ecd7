"""Times every feature at usual size, 10x and 100x, and against its peers. Prints one Markdown table.

    python -m benchmarks.speed CORPUS [--only PART] [--quick]

Times are by the clock, and the best of up to five runs. On a busy machine, SPEED_CPU_TIME=1 gives CPU time.
A command's memory is its peak, and a library call's is what it adds to its process at the peak.
"""

import sys
import tempfile
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.table import HEADER, skipped

# Each is a module here, with `rows(inputs: Inputs) -> Iterator[Row]`.
PARTS = [
    "peers",
    "history",
    "langchain",
    "commands",
    "readers",
    "library",
    "stages",
    "live",
    "store",
    "following",
    "screens",
    "dashboard",
]


def print_rows(part: str, inputs: Inputs) -> None:
    for row in import_module(f"benchmarks.speed.{part}").rows(inputs):
        print(row.markdown(part), flush=True)


def run_part(part: str, inputs: Inputs) -> bool:
    """In a process of its own, so that no part inherits another's heap, caches or threads."""
    start = time.perf_counter()
    child = get_context("fork").Process(target=print_rows, args=(part, inputs))
    child.start()
    child.join()
    if child.exitcode:
        print(skipped("The rest of this part", "it failed; see standard error").markdown(part), flush=True)
    print(f"{part} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return not child.exitcode


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder of real logs")
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--quick", action="store_true", help="leave out 100x, and most moves of a slider")
    arguments = parser.parse_args()
    if not (arguments.corpus / "expected.tsv").is_file():
        parser.error(f"{arguments.corpus} has no expected.tsv, so it is not the corpus")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(arguments.corpus.resolve(), Path(scratch), arguments.quick)
        print(HEADER, flush=True)
        finished = [run_part(part, inputs) for part in arguments.only or PARTS]
    sys.exit(not all(finished))


if __name__ == "__main__":
    main()
