"""Time Endowatch, and print a table of results and targets. A missed target gives exit status 1."""

import argparse
import compileall
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import appliance
from appliance.common.errors import EndowatchError
from appliance.detection.detector import Detector
from appliance.detection.model_card import SHIPPED_MODELS
from appliance.video.frame import PLANE_LAYOUTS
from tools.benchmark.context import BenchmarkContext, BenchmarkError
from tools.benchmark.targets import TargetResult, format_markdown_table

# Each key is a module whose `run_benchmark` prints measurements and returns target results.
PART_TITLES = {
    "frame": "One frame in every source format, against bare inference and Ultralytics",
    "start": "Start-up time of each command",
    "latency": "The daemon's delays, measured by the software rig",
    "replay": "Replay against decoding alone",
    "score": "Scoring against the true-colon package",
    "commands": "Commands that read images, videos and markers",
    "audit": "Commands that read journals and bundles",
}


def _parse_part(name: str) -> str:
    if name not in PART_TITLES:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(PART_TITLES)}")
    return name


def _parse_path(name: str) -> Path:
    return Path(name).absolute()


def _parse_model(name: str) -> Path:
    return Path(name) if Path(name) in SHIPPED_MODELS else _parse_path(name)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", type=_parse_part, help=f"any of {', '.join(PART_TITLES)}; default: all"
    )
    parser.add_argument(
        "--model", type=_parse_model, help="large, small or a file; default: each command's own"
    )
    parser.add_argument("--runtime", default="auto")
    parser.add_argument("--seed", type=int, default=4, help="of the synthetic videos and labels")
    parser.add_argument("--cpu-time", action="store_true", help="use CPU time, on a busy machine")

    frame = parser.add_argument_group("frame")
    frame.add_argument("--formats", nargs="+", choices=PLANE_LAYOUTS, default=list(PLANE_LAYOUTS))
    frame.add_argument(
        "--heights",
        nargs="+",
        type=int,
        default=[576, 1080, 2160],
        help="Ultralytics and cleansing are measured only at 1080",
    )
    frame.add_argument(
        "--rounds", dest="round_count", type=int, choices=range(1, 100), metavar="N", default=5
    )
    frame.add_argument(
        "--no-peer", dest="use_peer", action="store_false", help="skip Ultralytics (several GB)"
    )
    frame.add_argument(
        "--peer-env",
        dest="peer_environment",
        type=_parse_path,
        default=".venv-peer",
        metavar="DIRECTORY",
        help="the virtual environment for Ultralytics, which is created if it is missing",
    )
    frame.add_argument(
        "--data",
        dest="data_directory",
        type=_parse_path,
        default=os.environ.get("ENDOWATCH_DATA") or None,
        metavar="DIRECTORY",
        help="real images, to time the cleansing classifier; default: ENDOWATCH_DATA",
    )

    parser.add_argument_group("replay").add_argument(
        "--video", type=_parse_path, help="a recording to use instead of the phantom"
    )
    parser.add_argument_group("audit").add_argument(
        "--procedures", dest="procedure_count", type=int, default=6, help="of 30 minutes each"
    )
    return parser


def _run_part(part: str, context: BenchmarkContext) -> Iterator[TargetResult]:
    print(f"## {PART_TITLES[part]}\n")
    start_s = time.monotonic()
    try:
        yield from import_module(f"tools.benchmark.{part}").run_benchmark(context)
    except (BenchmarkError, EndowatchError) as error:  # the remaining parts still run
        print(error, file=sys.stderr)
        yield TargetResult(f"{part}: all measurements", "failed", "completed", is_met=False)
    print(f"({part} took {time.monotonic() - start_s:.0f} s)\n", flush=True)


def main(arguments: list[str]) -> int:
    """Run the parts named in `arguments`. Return 1 if a target is missed, otherwise 0."""
    parser = _create_parser()
    options = vars(parser.parse_args(arguments))
    parts = dict.fromkeys(options.pop("parts") or PART_TITLES)
    # Fill the network cache and the bytecode cache, so that no timing includes compilation.
    try:
        Detector(options["model"], options["runtime"])
    except EndowatchError as error:
        parser.error(str(error))
    compileall.compile_dir(Path(appliance.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as work_directory:
        context = BenchmarkContext(Path(work_directory), **options)
        results = [result for part in parts for result in _run_part(part, context)]
    if results:
        print(format_markdown_table(results))
    return 0 if all(result.is_met for result in results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
