"""Read-only containers for `MDPEnv.P`, whose modification would have no effect on `step`."""

from typing import NoReturn


def raise_read_only_error(*args: object, **kwargs: object) -> NoReturn:
    """Raise `TypeError`. The signature accepts the arguments of any mutating method."""
    raise TypeError(
        "P is a read-only view of the env's model; assign a new Model to env.model (see "
        "from_transitions), or modify copy.deepcopy(P)"
    )


class FrozenDict[K, V](dict[K, V]):
    """A dict whose mutating methods raise `TypeError`. A copy or a pickle is an ordinary dict."""

    __setitem__ = __delitem__ = __ior__ = raise_read_only_error
    clear = pop = popitem = setdefault = update = raise_read_only_error

    def __reduce__(self) -> tuple[type, tuple[dict[K, V]]]:
        return dict, (dict(self),)


class FrozenList[T](list[T]):
    """A list whose mutating methods raise `TypeError`. A copy or a pickle is an ordinary list."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = raise_read_only_error
    append = clear = extend = insert = pop = remove = reverse = sort = raise_read_only_error

    def __reduce__(self) -> tuple[type, tuple[list[T]]]:
        return list, (list(self),)
