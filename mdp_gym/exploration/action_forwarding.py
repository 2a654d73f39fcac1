"""Find out whether a wrapper with a custom `step` passes its action on unchanged."""

from collections.abc import Callable
from contextlib import ExitStack

from ..envs.space_mapping import make_observation_key
from ..envs.wrapper_inspection import preserves_step_count
from ..introspection.object_graph import MISSING, SnapshotConstant, set_entry
from ..utils.type_aliases import Env
from .exceptions import WrapperChangesActions

type _Step = Callable[[object], object]


class _ActionRecorder(SnapshotConstant):
    """Replaces the `step` method of a layer, and records the key of each action."""

    def __init__(self, step: _Step) -> None:
        self.action_keys: list[object] = []
        self._step = step

    def __call__(self, action: object, *args: object, **kwargs: object) -> object:
        self.action_keys.append(make_observation_key(action))
        return self._step(action, *args, **kwargs)


def check_action_forwarding(step: _Step, layers: list[Env], exit_stack: ExitStack) -> _Step:
    """Return `step`, with a check that each of `layers` that has masks receives its action.

    The result raises `WrapperChangesActions`. It compares only the first inner call of each step,
    since a wrapper may then move for an opponent.
    """
    recorders = {}
    for depth, layer in enumerate(layers):
        if hasattr(layer, "action_masks") and not all(map(preserves_step_count, layers[:depth])):
            attributes = vars(layer)
            exit_stack.callback(set_entry, attributes, "step", attributes.get("step", MISSING))
            attributes["step"] = recorders[depth] = _ActionRecorder(layer.step)

    def step_and_check(action: object) -> object:
        action_key = make_observation_key(action)
        for recorder in recorders.values():
            recorder.action_keys.clear()
        try:
            return step(action)
        finally:
            for depth, recorder in recorders.items():
                if recorder.action_keys and recorder.action_keys[0] != action_key:
                    raise WrapperChangesActions(depth)

    return step_and_check if recorders else step
