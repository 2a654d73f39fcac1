"""Snapshot and restore the state of the caller's env, in place.

Every attribute that is reachable from the env is initially assumed constant. An attribute that
changes becomes a `Variable`, and the search restarts.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from operator import is_
from typing import Any, NamedTuple, NoReturn

from ...introspection.object_graph import (
    MISSING,
    NON_NAN_PRIMITIVE_TYPES,
    ObjectGraphSnapshot,
    OpaqueValue,
    SnapshotConstant,
    is_immutable,
)
from ...private_api.numpy_internals import is_read_only_error
from ..exceptions import (
    CrossEpisodeStateError,
    ExplorationError,
    NotEnumerableError,
    RestartSearch,
    StoredDrawError,
)
from .attribute_refs import (
    AttributeKey,
    AttributeRef,
    AttributeSnapshot,
    collect_attribute_refs,
    list_attribute_refs,
)
from .counters import CounterTracker, promote_and_restart, promote_sources_to_state
from .function_caches import FunctionCaches
from .mutation_detection import MutationDetector
from .placeholders import Placeholder, get_container_format
from .read_detection import can_detect_reads, install_read_detectors
from .traced_number import NUMBER_TYPES, TracedNumber
from .unread_variables import UnreadVariables
from .variables import NestedVariable, Role, Variable, get_attribute_dict
from .write_tracking import WriteTrackingCopy

_EMPTY_GRAPH = ObjectGraphSnapshot([])
# In a state key, marks a value that the key of the object graph describes.
_MUTABLE_VALUE = object()


class Snapshot(NamedTuple):
    """A restorable state of the env.

    Attributes:
        values: The value of each of `Sandbox.state_variables`.
        object_graph: The contents of the mutable objects that are reachable from `values`.
    """

    values: tuple[Any, ...]
    object_graph: ObjectGraphSnapshot


class Sandbox:
    """Discovers the variables of an env, and saves and restores their values.

    Args:
        owners: The env's layers, and any other objects that hold its state.
        global_refs: The globals and class attributes that the env's code can reach.
        ignored_names: Names or paths of attributes that are neither monitored nor restored.
        ignored_keys: Keys of further such attributes.
        function_caches: The env's cached functions.

    Attributes:
        variables: Every attribute that has been seen to change.
        attribute_names: The names and paths of all attributes that have been encountered.
        state_variables: The variables that a `Snapshot` holds. Set by `prepare_search`.
        carried_variables: Those that `reset` may read or keep. Set by `prepare_search`.
        counters: The counters and clocks. Set by `prepare_search`.
        unread: The scratch and write-only variables. Set by `prepare_search`.
        constant_ids: Ids of objects that snapshots do not traverse. Set by `prepare_search`.
        initial_carried_keys: The carried states that the first `reset` covers. Set likewise.
        initial_snapshot: The state in which the env was received. Set by `prepare_search`.
    """

    def __init__(
        self,
        owners: list[Any],
        global_refs: list[AttributeRef],
        ignored_names: Collection[str],
        ignored_keys: Collection[AttributeKey],
        function_caches: FunctionCaches,
    ) -> None:
        self.variables: dict[AttributeKey, Variable] = {}
        self.attribute_names: set[str] = set()
        self._owners = owners
        self._global_refs = [ref for ref in global_refs if not ref.is_global_code()]
        self._ignored_names = ignored_names
        self._ignored_keys = ignored_keys
        self._function_caches = function_caches
        self._copy_cache: dict[int, WriteTrackingCopy] = {}
        self._can_lock_arrays = True
        self._original_graph = ObjectGraphSnapshot(owners)
        self._original_globals = AttributeSnapshot(global_refs)
        original_objects = self._original_graph.objects + self._original_globals.graph.objects
        self._original_ids = set(map(id, original_objects))

    @contextmanager
    def prepare_search(self) -> Iterator[None]:
        """Instrument the env for one search, and restore its original state on exit."""
        with ExitStack() as exit_stack:
            exit_stack.push(self._finish_search)
            active_variables = self._start_mutation_detection(exit_stack)
            self._apply_roles(active_variables, exit_stack)
            self._graph = _EMPTY_GRAPH
            self._is_graph_current = True
            self._graph_indices: dict[Hashable, int] = {}
            self.initial_carried_keys: set[Hashable] = set()
            self._validate_write_only(self.unread.list_initial_containers())
            # Otherwise a later `reset` receives other types than the first, and needs a check.
            if self.counters.starts_with_numbers and self.unread.starts_with_containers:
                self.take_carried_snapshot(self.initial_carried_keys)
            self.initial_snapshot = self.take_snapshot(self.compute_state_key())
            yield

    def _finish_search(self, error_type: type[BaseException] | None, *details: object) -> None:
        """Restore the env, and restart if it added unmonitored class or function attributes."""
        new_refs = self._original_globals.find_new_attributes()
        self._original_graph.restore()
        self._original_globals.restore()
        known_keys = {ref.key for ref in self._global_refs} | self.variables.keys()
        if new_refs := [ref for ref in new_refs if ref.key not in known_keys]:
            self._global_refs += new_refs
            if error_type is None or issubclass(error_type, ExplorationError):
                raise RestartSearch

    @contextmanager
    def detect_reads_by_reset(self) -> Iterator[None]:
        """Within the context, `reset` receives a placeholder for each uncarried state variable."""
        refs = [variable.ref for variable in self._uncarried_variables]
        with ExitStack() as exit_stack:
            exit_stack.callback(self._detector.accept_assignments)
            install_read_detectors(refs, exit_stack)
            self._detector.accept_assignments()
            exit_stack.enter_context(self.unread.replace_during_reset(self._uncarried_variables))
            yield

    def _is_ignored(self, ref: AttributeRef) -> bool:
        has_ignored_name = any(name in self._ignored_names for name in ref.ignorable_names)
        return has_ignored_name or ref.key in self._ignored_keys

    def _is_constant(self, ref: AttributeRef) -> bool:
        return ref.key not in self.variables and not self._is_ignored(ref)

    def _start_mutation_detection(self, exit_stack: ExitStack) -> list[Variable]:
        """Create the mutation detector, and return the variables that the env can still reach."""
        roots = [ref for owner in self._owners for ref in list_attribute_refs(owner) or ()]
        graph = collect_attribute_refs(roots + self._global_refs, self._owners, self._is_constant)
        self.attribute_names.update(name for ref in graph.refs for name in ref.ignorable_names)
        constant_keys = {ref.key for ref in graph.refs if self._is_constant(ref)}
        self._detector = MutationDetector(
            graph, constant_keys, self._ignored_names, self._copy_cache, exit_stack
        )
        if self._can_lock_arrays:
            self._detector.lock_arrays()
        self._detector.record_baseline()
        for ref, value in self._detector.list_unreadable_objects():
            # Modules and classes hold many such objects that are not state, such as type caches.
            if not ref.is_global:
                _raise_unrestorable_error(ref, value)
            if isinstance(value, Iterator):
                exit_stack.callback(ref.set, ref.get())
                ref.set(_IteratorGuard(ref, value))
        self.constant_ids = self._detector.constant_ids
        reachable_keys = {ref.key for ref in graph.refs}
        active_variables = [
            variable
            for variable in self.variables.values()
            if type(variable) is NestedVariable
            or variable.ref.key in reachable_keys
            or id(variable.ref.owner) in graph.owners
        ]
        for variable in active_variables:
            self._detector.mark_attribute_optional(variable.ref)
        return active_variables

    def _apply_roles(self, variables: list[Variable], exit_stack: ExitStack) -> None:
        def select_variables(*roles: Role) -> list[Variable]:
            return [variable for variable in variables if variable.role in roles]

        for variable in select_variables(Role.SCRATCH):
            if not self._can_detect_reads(variable.ref):
                variable.promote_scratch()
        # A nested variable that is state is covered by the snapshot of its parent.
        self.state_variables = [
            variable
            for variable in select_variables(Role.STATE)
            if type(variable) is not NestedVariable
        ]
        self._state_entries = [
            (variable.ref.namespace, variable.ref.name) for variable in self.state_variables
        ]
        self.counters = CounterTracker(select_variables(Role.COUNTER, Role.CLOCK))
        self.unread = UnreadVariables(select_variables(Role.SCRATCH, Role.WRITE_ONLY))
        for variable in self.state_variables:
            variable.is_carried |= not self._can_detect_reads(variable.ref)
        self.carried_variables = [item for item in self.state_variables if item.is_carried]
        self._uncarried_variables = [item for item in self.state_variables if not item.is_carried]
        self._scratch_refs = [variable.ref for variable in select_variables(Role.SCRATCH)]
        install_read_detectors(self._scratch_refs, exit_stack)
        self._detector.accept_assignments()
        self._initial_totals = [
            (variable.ref, variable.get_effective_value())
            for variable in self.state_variables
            if variable.is_cross_episode_total
        ]

    def _can_detect_reads(self, ref: AttributeRef) -> bool:
        is_class_variable = (id(type(ref.owner)), ref.name) in self.variables
        return not is_class_variable and can_detect_reads(ref)

    def prepare_step(self, snapshot: Snapshot, step_count: int) -> None:
        """Restore `snapshot`, with the clocks at `step_count`."""
        self._restore(snapshot)
        self.unread.prepare_step()
        if self.counters.variables:
            self.counters.assign_values(step_count, is_reset=False)

    def prepare_reset(self, previous: Snapshot | None) -> None:
        """Restore `previous`, from `take_carried_snapshot`, or the initial state if it is None."""
        self._restore(previous or self.initial_snapshot)
        self.unread.prepare_reset(is_first=previous is None)
        self.counters.assign_values(None if previous is None else 0, is_reset=True)

    def _restore(self, snapshot: Snapshot) -> None:
        values, graph = snapshot
        for index, (namespace, name) in enumerate(self._state_entries):
            if (value := values[index]) is MISSING:
                namespace.pop(name, None)
            else:
                namespace[name] = value
        is_current = graph is _EMPTY_GRAPH or (graph is self._graph and self._is_graph_current)
        if not (is_current or graph.is_unchanged()):
            graph.restore()
            for value in graph.unrestored_objects:
                _raise_unrestorable_error(self._find_state_ref(value), value)
        self._graph = graph
        self._is_graph_current = False  # the next call of the env may mutate it

    def validate_call(self, is_reset: bool, episode_continues: bool) -> None:
        """Verify that the last call of the env respected all constants and roles.

        Raises:
            RestartSearch: A variable was added or promoted.
            CrossEpisodeStateError: The episode ended with a cross-episode total changed.
        """
        if self.unread.was_read:  # The env caught the `RestartSearch` that reported the read.
            raise RestartSearch
        self._function_caches.validate_call(self._graph.objects)
        if not self._detector.is_unchanged():
            self._add_variables()
        if self.unread.write_only_variables:
            self._validate_write_only(self.unread.replace_assigned_containers())
        if self.counters.variables:
            self.counters.validate_call(is_reset, episode_continues)
        if is_reset:
            self._add_nested_variables()
        elif not episode_continues:
            for ref, initial_value in self._initial_totals:
                if ref.get() != initial_value:
                    raise CrossEpisodeStateError(ref.path)

    def _validate_write_only(self, containers: dict[Variable, Any]) -> None:
        """Promote each variable whose container the env can also read through another attribute."""
        if not containers:
            return
        graph = ObjectGraphSnapshot(self._get_state_values(), self.constant_ids)
        state_ids = set(map(id, graph.objects))
        for variable, container in containers.items():
            parts = [container, *(container.values() if type(container) is defaultdict else ())]
            is_shared = sum(other is container for other in containers.values()) > 1
            if is_shared or any(
                id(part) in state_ids or self._detector.is_constant_object(part) for part in parts
            ):
                promote_and_restart([variable], Role.STATE)

    def validate_failed_call(self, error: Exception) -> None:
        """Raise `RestartSearch` if an assumption of the sandbox may have caused `error`."""
        if self._detector.locked_arrays and is_read_only_error(error):
            self._can_lock_arrays = False
            raise RestartSearch
        if self.unread.was_read:
            raise RestartSearch
        self._function_caches.validate_call(self._graph.objects)
        if not self._detector.is_unchanged():
            self._add_variables()
        self.counters.validate_usage()

    def _add_variables(self) -> None:
        """Turn changed constants into variables, and restart unless all of them are ignored."""
        detector = self._detector
        new_variables = [
            Variable(ref, Role.SCRATCH, ref.get()) for ref in detector.find_assigned_refs()
        ]
        for ref in detector.find_mutated_refs():
            value = detector.get_original(ref)
            role = Role.WRITE_ONLY if get_container_format(value) else Role.STATE
            new_variables.append(Variable(ref, role, value))
        for variable in new_variables:
            self.attribute_names.update(variable.ref.ignorable_names)
            if self._is_ignored(variable.ref):
                self._detector.mark_attribute_optional(variable.ref)
            else:
                self.variables[variable.ref.key] = variable
        if not self._detector.is_unchanged():
            raise RestartSearch

    def _add_nested_variables(self) -> None:
        """Add a variable for each number and container in a state object that `reset` created."""
        variable_count = len(self.variables)
        for parent in self.state_variables:
            value = parent.ref.get()
            if id(value) in self._original_ids:
                continue
            for name, item in (get_attribute_dict(value) or {}).items():
                key = id(parent), name
                is_new = key not in self.variables and name not in self._ignored_names
                is_traceable = type(item) in NUMBER_TYPES or get_container_format(item)
                if is_new and is_traceable and type(name) is str:
                    self.variables[key] = NestedVariable(parent.ref, name, item)
        if len(self.variables) > variable_count:
            raise RestartSearch

    def _get_state_values(self) -> tuple[Any, ...]:
        return tuple([namespace.get(name, MISSING) for namespace, name in self._state_entries])

    def compute_state_key(self) -> tuple[Any, ...]:
        """Return a hashable value that is equal for equal states of the env."""
        return self._compute_key(self._get_state_values())

    def _compute_key(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if NON_NAN_PRIMITIVE_TYPES.issuperset(map(type, values)) or is_immutable(values):
            self._graph = _EMPTY_GRAPH
            return values
        roots = []
        key_parts = []
        for value in values:
            if is_immutable(value):
                key_parts.append(value)
            else:
                key_parts.append(_MUTABLE_VALUE)
                roots.append(value)
        graph = self._graph
        has_same_roots = len(roots) == len(graph.roots) and all(map(is_, roots, graph.roots))
        if not (has_same_roots and graph.is_unchanged()):
            self._graph = graph = self._snapshot_objects(roots)
        self._is_graph_current = True
        return _MUTABLE_VALUE, graph.key, *key_parts

    def take_snapshot(self, state_key: tuple[Any, ...]) -> Snapshot:
        """Return the current state. `compute_state_key` must have just returned `state_key`."""
        values = state_key if self._graph is _EMPTY_GRAPH else self._get_state_values()
        return Snapshot(values, self._graph)

    def take_carried_snapshot(self, known_keys: set[Hashable]) -> Snapshot | None:
        """Return the part of the state that `reset` may depend on, and add its key.

        The result is None if `known_keys` already has the key.
        """
        if known_keys and not self.carried_variables:
            return None
        values = tuple(
            [
                variable.ref.get() if variable.is_carried else None
                for variable in self.state_variables
            ]
        )
        key = self._compute_key(values)
        if key in known_keys:
            return None
        known_keys.add(key)
        return Snapshot(values, self._graph)

    def collect_value_keys(self, snapshots: Iterable[Snapshot]) -> dict[Variable, set[Hashable]]:
        """Return the keys of the distinct values of each state variable in `snapshots`."""
        keys: dict[Variable, set[Hashable]] = {variable: set() for variable in self.state_variables}
        for snapshot in snapshots:
            self._restore(snapshot)
            for variable, value in zip(self.state_variables, snapshot.values, strict=True):
                keys[variable].add(ObjectGraphSnapshot([value], self.constant_ids).key)
        return keys

    def _snapshot_objects(self, roots: list[Any]) -> ObjectGraphSnapshot:
        graph = ObjectGraphSnapshot(roots, self.constant_ids, self._ignored_names)
        for value in graph.opaque_objects:
            if type(value) is TracedNumber:
                promote_sources_to_state(value.formula)
            if self.unread.is_nested_placeholder(value):
                continue
            if issubclass(type(value), Placeholder):
                value.report_read()
            if isinstance(value, OpaqueValue):
                raise StoredDrawError(self._find_state_ref(value).path)
            _raise_unrestorable_error(self._find_state_ref(value), value)
        if self._ignored_names:
            self.attribute_names.update(
                name for value in graph.objects for name in get_attribute_dict(value) or ()
            )
        graph.normalize_set_order()
        # Intern the key, so that a long one is stored and hashed only once.
        graph.key = self._graph_indices.setdefault(graph.key, len(self._graph_indices))
        return graph

    def _find_state_ref(self, target: object) -> AttributeRef:
        """Return the first state attribute from which `target` is reachable."""
        return next(
            variable.ref
            for variable in self.state_variables
            for value in ObjectGraphSnapshot([variable.ref.get()]).objects
            if value is target
        )

    def compute_fingerprint(self, local_values: list[Any]) -> Hashable:
        """Return a key for the env and `local_values` in the middle of a call.

        Two keys are equal only if the remainder of the call cannot distinguish the two states.
        """
        if not self._detector.is_unchanged():
            self._add_variables()
        values = list(self._get_state_values())
        values += [ref.get() for ref in self._scratch_refs]
        values += self.counters.list_fingerprint_values() + local_values
        graph = ObjectGraphSnapshot(values, self.constant_ids, self._ignored_names)
        if not all(issubclass(type(value), OpaqueValue) for value in graph.opaque_objects):
            return object()  # It cannot be inspected, like an iterator, so nothing equals it.
        formulas = [value.formula for value in graph.opaque_objects if type(value) is TracedNumber]
        return graph.key, tuple(formulas)


class _IteratorGuard(SnapshotConstant):
    """Replaces a global that holds an iterator, and rejects the env when a call uses it.

    The global alone is no error, since often only `__init__` uses it, to number the instances.
    """

    def __init__(self, ref: AttributeRef, iterator: Iterator[object]) -> None:
        self._ref = ref
        self._iterator = iterator

    def _reject_use(self, *args: object, **kwargs: object) -> NoReturn:
        _raise_unrestorable_error(self._ref, self._iterator)

    __next__ = __iter__ = __call__ = __getattr__ = __getitem__ = __setitem__ = __len__ = _reject_use


def _raise_unrestorable_error(ref: AttributeRef, value: object) -> NoReturn:
    if isinstance(value, Iterator):
        raise NotEnumerableError(
            f"its attribute {ref.path} holds an iterator, whose position cannot be restored. "
            "Replace it with a list and an index"
        )
    cls = type(value)
    raise NotEnumerableError(
        f"its attribute {ref.path} holds a {cls.__module__}.{cls.__qualname__}, whose state cannot "
        "be saved and restored in place. Keep the state in Python objects or numpy arrays, or use "
        "monte_carlo_evaluation"
    )
