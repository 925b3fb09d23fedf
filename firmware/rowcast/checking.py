"""The first step of loading: checks the bundle, and sees whether RAM is short.

It is the largest step, so it keeps next to nothing. What later steps keep then takes its place.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from . import layout
from .bundle import Bundle
from .network import forget
from .processor import require


def run(network: Any, job: Any, /) -> str:
    bundle = Bundle(job[layout.JOB_SOURCE])
    try:
        manifest = bundle.manifest()
    finally:
        bundle.close()
        forget("format1")
    manifest.pop("self_test", None)
    weights = bundle.locate(layout.SECTION_WEIGHTS)[0]  # A window with no size is a seek there.
    manifest["windows"] = [(at if size else weights + at, size) for at, size in manifest["windows"]]
    job[layout.JOB_MANIFEST] = manifest
    job[layout.JOB_SOURCE] = bundle.source
    job[layout.JOB_MARK] = bundle.mark
    job[layout.JOB_RAM], job[layout.JOB_ARENA_BYTES] = manifest["ram"], manifest["arena"]
    if sys.implementation.name == "micropython" and not job[layout.JOB_ENGINE]:
        if "native" in manifest:
            require(manifest["native"])
        forget()
        is_short = gc.mem_free() < manifest["ram"]  # type: ignore[attr-defined]
        if is_short and "module" not in manifest.get("native", ()):
            manifest["kept"] = _kept_modules(manifest)
            # An ESP32's heap is several blocks, so it has no top.
            job[layout.JOB_IS_PACKED] = sys.platform != "esp32"
            return "settling"
    return "opening"


def _kept_modules(manifest: Any) -> Any:
    """The modules that a bundle names, which stay imported with whatever they import."""
    # The large ones come last, since small ones would break up the gap that an import leaves.
    keyed = (("windows", "weight_checks"), ("state", "state"), ("listener", "listening"))
    names = [name for key, name in keyed if manifest.get(key)]
    names += [hook[0] for hook in manifest["hooks"]]
    if "native" in manifest:
        return names + [manifest["native"].get("sequencer", "machine_sequencer")]
    return names + ["viper_" + name for name in ["start", "advance"] + manifest["kernels"]]
