"""Rowcast's host tools. Each command of the CLI is one of these functions.

Names load on first use, so that importing the package, and `rowcast --help`, stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .bundle.container import inspect_bundle as inspect_bundle
    from .commands.arena import shared_arena as shared_arena
    from .commands.bench import bench_bundle as bench_bundle
    from .commands.benchmarking.parts import run_benchmark as run_benchmark
    from .commands.check import check_model as check_model
    from .commands.compile import compile_model as compile_model
    from .commands.demo import run_demo as run_demo
    from .commands.demo import run_two_stage_demo as run_two_stage_demo
    from .commands.deploy import deploy_model as deploy_model
    from .commands.disassemble import disassemble_layer as disassemble_layer
    from .commands.export import export_folder as export_folder
    from .commands.preview import preview_frame as preview_frame
    from .commands.profile import profile_bundle as profile_bundle
    from .commands.running import run_bundle as run_bundle
    from .commands.running.decoding import best_classes as best_classes
    from .commands.running.decoding import find_objects as find_objects
    from .commands.running.evaluating import evaluate_bundle as evaluate_bundle
    from .commands.running.picturing import draw_objects as draw_objects
    from .commands.running.picturing import save_inputs as save_inputs
    from .commands.running.results import Result as Result
    from .commands.running.results import save_results as save_results
    from .commands.starter import write_starter as write_starter
    from .device import detect_board as detect_board
    from .device import flash_runtime as flash_runtime
    from .device import push_bundle as push_bundle
    from .device import verify_bundle as verify_bundle
    from .device.blank import install_micropython as install_micropython
    from .errors import RowcastError as RowcastError
    from .frontend.python_api import Activation as Activation
    from .frontend.python_api import compile_network as compile_network
    from .frontend.python_api import evaluate_network as evaluate_network
    from .frontend.python_api import feature_plane as feature_plane
    from .frontend.python_api import network_input as network_input
    from .options import Options as Options
    from .reports.page import write_html_report as write_html_report
    from .targets.boards import Board as Board
    from .targets.boards import load_board as load_board

_HOMES = {
    "Activation": "frontend.python_api",
    "Board": "targets.boards",
    "Options": "options",
    "Result": "commands.running.results",
    "RowcastError": "errors",
    "bench_bundle": "commands.bench",
    "best_classes": "commands.running.decoding",
    "check_model": "commands.check",
    "compile_model": "commands.compile",
    "compile_network": "frontend.python_api",
    "deploy_model": "commands.deploy",
    "detect_board": "device",
    "disassemble_layer": "commands.disassemble",
    "draw_objects": "commands.running.picturing",
    "evaluate_bundle": "commands.running.evaluating",
    "evaluate_network": "frontend.python_api",
    "export_folder": "commands.export",
    "feature_plane": "frontend.python_api",
    "find_objects": "commands.running.decoding",
    "flash_runtime": "device",
    "inspect_bundle": "bundle.container",
    "install_micropython": "device.blank",
    "load_board": "targets.boards",
    "network_input": "frontend.python_api",
    "preview_frame": "commands.preview",
    "profile_bundle": "commands.profile",
    "push_bundle": "device",
    "run_benchmark": "commands.benchmarking.parts",
    "run_bundle": "commands.running",
    "run_demo": "commands.demo",
    "run_two_stage_demo": "commands.demo",
    "save_inputs": "commands.running.picturing",
    "save_results": "commands.running.results",
    "shared_arena": "commands.arena",
    "verify_bundle": "device",
    "write_html_report": "reports.page",
    "write_starter": "commands.starter",
}


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
