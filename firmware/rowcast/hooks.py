"""The contract for a hook, which is an optional module that takes part in each frame.

For each entry of the manifest's `hooks`, in order, `load` makes
`module.Hook(network, manifest, view, *arguments)`. `view(offset, size)` gives a part of the
arena. A hook keeps neither that nor the manifest, and allocates nothing during a frame.
"""

from __future__ import annotations

from typing import Any

from . import layout
from .network import Error, module


class _Slices:
    def __getitem__(self, index: Any) -> Any:
        return index


WHOLE = _Slices()[:]  # A board cannot call slice(), and `[:]` would allocate each time.


class Hook:
    """A hook derives from this, and overrides the parts that it needs."""

    outputs: Any = ()  # The indices of the outputs that its `stored(index)` gives.
    view: Any = None  # If it has this method, `load` and later hooks find the arena by it.
    accept: Any = None  # `accept(frame)` takes a frame over, and returns a buffer for the kernels.

    def prepare(self, kept: bool) -> None:
        """Called before each frame. `kept` is false if the arena is new, or another has used it."""

    def unit(self) -> None:
        """Called wherever the sequence table names this hook."""

    def finish(self) -> None:
        """Called when a frame has run to its end."""

    def reset(self) -> None:
        """Called by the network's reset(), to forget all earlier frames."""

    def detach(self, network: Any, /) -> None:
        """Called by close(). Whatever the network has of this hook's would keep the arena alive."""
        for index in self.outputs:
            network.outputs[index][layout.OUTPUT_PLACE] = 0


def attach(network: Any, manifest: Any, view: Any, /) -> Any:
    """Makes the manifest's hooks. Returns the `view` that finds the arena from now on."""
    for entry in manifest["hooks"]:
        hook = module(entry[0]).Hook(network, manifest, view, *entry[1:])
        network.hooks += (hook,)
        view = hook.view or view
        if hook.accept:
            network.frame_hook = hook
    for hook in network.hooks:
        for index in hook.outputs:
            network.outputs[index][layout.OUTPUT_PLACE] = hook
    return view


def bind(network: Any, buffer: Any, slot: int, alignment: int, /) -> None:
    """Gives the kernels a buffer's address for one frame. Call it only before the frame begins.

    The hook must keep a reference to the buffer, and check its size.
    """
    arena = network.arena
    target = layout.ADDRESS_BYTES * slot
    if network.bind:
        address = network.bind(slot, buffer)
        for index in range(layout.ADDRESS_BYTES):
            arena[target + index] = address >> 8 * index & 255
    else:
        # Only viper can take an address, and the sequencer stores its frame's when it rewinds.
        network.rewind(arena, network.tables, network.weights, buffer)
        for index in range(layout.ADDRESS_BYTES):
            arena[target + index] = arena[layout.ADDRESS_BYTES * layout.REGION_FRAME + index]
    if arena[target] % alignment:
        raise Error("align each buffer to %d bytes" % alignment)


def outputs_of(network: Any, node: int, /) -> list[int]:
    """The indices of the outputs that this node makes and that a hook is to hold."""
    places = [output[layout.OUTPUT_PLACE] for output in network.outputs]
    return [index for index, place in enumerate(places) if place == -1 - node]
