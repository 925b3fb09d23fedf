"""Rowcast's host tools. Each command of the CLI is one of these functions.

Names load on first use, so that importing the package, and `rowcast --help`, stay quick.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .bundle.container import inspect_bundle as inspect_bundle
    from .commands.arena import plan_together as plan_together
    from .commands.arena import shared_arena as shared_arena
    from .commands.benchmarking.run import run_benchmark as run_benchmark
    from .commands.board_timing import bench_bundle as bench_bundle
    from .commands.boards import load_board as load_board
    from .commands.check import check_model as check_model
    from .commands.compile import compile_model as compile_model
    from .commands.compile import compile_network as compile_network
    from .commands.demo import run_demo as run_demo
    from .commands.demo import run_two_stage_demo as run_two_stage_demo
    from .commands.deploy import deploy_model as deploy_model
    from .commands.disassemble import disassemble_layer as disassemble_layer
    from .commands.export import export_folder as export_folder
    from .commands.preview import preview_frame as preview_frame
    from .commands.profile import profile_bundle as profile_bundle
    from .commands.running.decoding import best_classes as best_classes
    from .commands.running.decoding import find_objects as find_objects
    from .commands.running.evaluating import evaluate_bundle as evaluate_bundle
    from .commands.running.picturing import draw_objects as draw_objects
    from .commands.running.picturing import save_inputs as save_inputs
    from .commands.running.results import Result as Result
    from .commands.running.results import save_results as save_results
    from .commands.running.run import run_bundle as run_bundle
    from .commands.starter import write_starter as write_starter
    from .commands.training.train import train_model as train_model
    from .commands.watching.watch import Watch as Watch
    from .commands.watching.watch import watch_camera as watch_camera
    from .device.detection import detect_board as detect_board
    from .device.install import flash_runtime as flash_runtime
    from .device.install import push_bundle as push_bundle
    from .device.micropython_images import install_micropython as install_micropython
    from .device.verification import verify_bundle as verify_bundle
    from .errors import RowcastError as RowcastError
    from .frontend.python_api import Activation as Activation
    from .frontend.python_api import evaluate_network as evaluate_network
    from .frontend.python_api import feature_plane as feature_plane
    from .frontend.python_api import network_input as network_input
    from .options import Options as Options
    from .reports.page import write_html_report as write_html_report
    from .targets.boards import Board as Board

# The imports above are the only list of the public names, so it is read from this file.
_SOURCE = Path(__file__).read_text("utf-8")
_HOMES = {name: module for module, name in re.findall(r"from (\.\S+) import (\w+) as", _SOURCE)}


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
