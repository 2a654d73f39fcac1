"""Import of a user's object from a `MODULE:NAME` argument."""

import importlib
import sys
from functools import reduce
from pathlib import Path


class MissingAttributeError(ValueError):
    """The module of a `MODULE:NAME` argument was imported, but has no attribute `NAME`."""


def load_object(import_path: str) -> object:
    """Import and return the object that `import_path` names.

    Args:
        import_path: `MODULE:NAME`. `MODULE` is a module name, looked up first in the working
            directory, or the path of a .py file. `NAME` may contain dots.

    Raises:
        MissingAttributeError: The module has no such attribute.
        ValueError: The module cannot be imported.
    """
    module_name, _, attribute_path = import_path.rpartition(":")
    search_directory = ""  # in sys.path, this denotes the working directory
    if module_name.endswith(".py"):
        search_directory = str(Path(module_name).parent)
        module_name = Path(module_name).stem
    if search_directory not in sys.path:
        sys.path.insert(0, search_directory)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, TypeError) as error:
        raise ValueError(f"cannot load {import_path}: {error}") from None
    try:
        return reduce(getattr, attribute_path.split("."), module)
    except AttributeError:
        raise MissingAttributeError(
            f"cannot load {import_path}: module {module_name} has no {attribute_path} attribute"
        ) from None
