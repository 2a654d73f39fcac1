"""Loading of a learner from its name or from a user's Python object."""

import re
from typing import Annotated

from typer import Option

from ..learning.curves import LearnerFactory
from ..learning.episodic_learners import UCBVI, PosteriorSampling
from ..learning.learners import ModelBasedMonteCarlo, ModelFreeMonteCarlo, QLearning, Sarsa
from ..learning.linear_learners import LinearQLearning, Reinforce
from .object_loader import load_object

DEFAULT_LEARNERS: dict[str, LearnerFactory] = {
    "q-learning": QLearning,
    "sarsa": Sarsa,
    "model-free-monte-carlo": ModelFreeMonteCarlo,
    "model-based-monte-carlo": ModelBasedMonteCarlo,
}
LINEAR_LEARNERS: dict[str, LearnerFactory] = {
    "linear-q-learning": LinearQLearning,
    "reinforce": Reinforce,
}
_BUILTIN_LEARNERS: dict[str, LearnerFactory] = {
    **DEFAULT_LEARNERS,
    "posterior-sampling": PosteriorSampling,
    "ucbvi": UCBVI,
    **LINEAR_LEARNERS,
}
_LEARNER_NAMES = f"{', '.join(_BUILTIN_LEARNERS)}, or MODULE:CLASS"

LearnerOption = Annotated[
    list[str] | None,
    Option(
        "--learner",
        metavar="NAME",
        help=f"One of {_LEARNER_NAMES}. Repeatable. Default: the first four.",
    ),
]


def is_import_path(name: str) -> bool:
    """Return whether `name` has the form `MODULE:CLASS`."""
    return ":" in name


def load_learner(name: str) -> LearnerFactory:
    """Import `MODULE:CLASS`, or look up the built-in learner of which `name` is a unique prefix."""
    if is_import_path(name):
        factory = load_object(name)
        if not callable(factory):
            raise ValueError(f"--learner {name} must be a class or a function")
        return factory
    prefix = _normalize_name(name)
    matches = [
        factory
        for full_name, factory in _BUILTIN_LEARNERS.items()
        if _normalize_name(full_name).startswith(prefix)
    ]
    if len(matches) != 1:
        raise ValueError(f"--learner must identify exactly one of {_LEARNER_NAMES}, got {name!r}")
    return matches[0]


def _normalize_name(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())
