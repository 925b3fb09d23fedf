"""Rowcast's host tools. Each command of the CLI is one of these functions.

Names load on first use, so that importing the package, and `rowcast --help`, stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .benchmarking.parts import run_benchmark as run_benchmark
    from .boards import Board as Board
    from .boards import load_board as load_board
    from .building import Activation as Activation
    from .building import compile_network as compile_network
    from .building import evaluate_network as evaluate_network
    from .building import feature_plane as feature_plane
    from .building import network_input as network_input
    from .camera.previews import preview_frame as preview_frame
    from .checking import check_model as check_model
    from .compiler import compile_model as compile_model
    from .demo import run_demo as run_demo
    from .demo import run_two_stage_demo as run_two_stage_demo
    from .deploy import detect_board as detect_board
    from .deploy import flash_runtime as flash_runtime
    from .deploy import push_bundle as push_bundle
    from .deploy import verify_bundle as verify_bundle
    from .deploy.bench import bench_bundle as bench_bundle
    from .deploy.blank import install_micropython as install_micropython
    from .deploy.deployment import deploy_model as deploy_model
    from .deploy.export import export_folder as export_folder
    from .deploy.starter import write_starter as write_starter
    from .errors import RowcastError as RowcastError
    from .native.listing import disassemble_layer as disassemble_layer
    from .options import Options as Options
    from .packing.container import inspect_bundle as inspect_bundle
    from .profiling import profile_bundle as profile_bundle
    from .reports.page import write_html_report as write_html_report
    from .running import run_bundle as run_bundle
    from .running.decoding import best_classes as best_classes
    from .running.decoding import find_objects as find_objects
    from .running.evaluating import evaluate_bundle as evaluate_bundle
    from .running.picturing import draw_objects as draw_objects
    from .running.picturing import save_inputs as save_inputs
    from .running.results import Result as Result
    from .running.results import save_results as save_results
    from .sharing import shared_arena as shared_arena

_HOMES = {
    "Activation": "building",
    "Board": "boards",
    "Options": "options",
    "Result": "running.results",
    "RowcastError": "errors",
    "bench_bundle": "deploy.bench",
    "best_classes": "running.decoding",
    "check_model": "checking",
    "compile_model": "compiler",
    "compile_network": "building",
    "deploy_model": "deploy.deployment",
    "detect_board": "deploy",
    "disassemble_layer": "native.listing",
    "draw_objects": "running.picturing",
    "evaluate_bundle": "running.evaluating",
    "evaluate_network": "building",
    "export_folder": "deploy.export",
    "feature_plane": "building",
    "find_objects": "running.decoding",
    "flash_runtime": "deploy",
    "inspect_bundle": "packing.container",
    "install_micropython": "deploy.blank",
    "load_board": "boards",
    "network_input": "building",
    "preview_frame": "camera.previews",
    "profile_bundle": "profiling",
    "push_bundle": "deploy",
    "run_benchmark": "benchmarking.parts",
    "run_bundle": "running",
    "run_demo": "demo",
    "run_two_stage_demo": "demo",
    "save_inputs": "running.picturing",
    "save_results": "running.results",
    "shared_arena": "sharing",
    "verify_bundle": "deploy",
    "write_html_report": "reports.page",
    "write_starter": "deploy.starter",
}


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
