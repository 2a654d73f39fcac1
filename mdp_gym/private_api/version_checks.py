"""Report that an installed dependency lacks a private API."""

from typing import Any, NamedTuple


class UnsupportedVersionError(RuntimeError):
    """A feature needs a private API that the installed version of a dependency does not have."""


class Dependency(NamedTuple):
    """A library or interpreter whose private API is used.

    Attributes:
        installed: Name and version in this process, such as `"numpy 2.5.5"`.
        supported: Name and release series that the private API is tested against.
    """

    installed: str
    supported: str

    def make_error(self, reason: str) -> UnsupportedVersionError:
        """Return an error that gives `reason`, the installed version and the supported one."""
        return UnsupportedVersionError(
            f"mdp-gym does not support {self.installed}: {reason}. "
            f"Install {self.supported}, or upgrade mdp-gym"
        )

    def get_attribute(self, owner: object, name: str) -> Any:
        """Return the attribute `name` of `owner`, or raise `UnsupportedVersionError`."""
        try:
            return getattr(owner, name)
        except AttributeError:
            owner_name = getattr(owner, "__name__", type(owner).__name__)
            raise self.make_error(f"{owner_name} has no attribute {name!r}") from None
