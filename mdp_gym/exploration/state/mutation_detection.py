"""Verify after each call of an env that the attributes assumed to be constant are unchanged.

Small values are compared with a snapshot. Comparing a large value after every call would make the
search quadratic, so a large container is replaced by a `WriteTrackingCopy`, and a large array is
made read-only.
"""

from collections.abc import Container, Iterable, Mapping
from contextlib import ExitStack
from operator import getitem, is_
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ...introspection.object_graph import AttributeAccessor, ObjectGraphSnapshot, has_instance_dict
from .attribute_refs import AttributeGraph, AttributeKey, AttributeRef, make_child_ref
from .write_tracking import TRACKABLE_TYPES, WriteTrackingCopy

# The largest values that are compared after every call.
_MAX_COMPARED_ITEMS = 300
_MAX_COMPARED_BYTES = 16_384


class _OwnerDict(NamedTuple):
    """The attribute dictionary of `owner`, which is the value of `parent`."""

    attributes: dict[str, Any]
    owner: object
    parent: AttributeRef | None


class MutationDetector:
    """Detects assignment, in-place mutation and new attributes among an env's constants.

    Call `lock_arrays`, if at all, before `record_baseline`, and that before any other method.

    Args:
        graph: All attributes of the env.
        constant_keys: Keys of the attributes to monitor.
        ignored_names: Names of nested attributes to skip.
        copy_cache: Write-tracking copies by the id of their original, reused between searches.
        exit_stack: Receives the callbacks that restore the original containers and array flags.

    Attributes:
        constant_ids: Ids of the objects that a state snapshot need not traverse.
        locked_arrays: The arrays that were made read-only.
    """

    def __init__(
        self,
        graph: AttributeGraph,
        constant_keys: Container[AttributeKey],
        ignored_names: Container[str],
        copy_cache: dict[int, WriteTrackingCopy],
        exit_stack: ExitStack,
    ) -> None:
        self.constant_ids = set(graph.owners)
        self.locked_arrays: list[np.ndarray] = []
        self._graph = graph
        self._ignored_names = ignored_names
        self._exit_stack = exit_stack
        leaves = [ref for ref in graph.leaves if ref.key in constant_keys]
        self._tracked_copies = self._install_tracked_copies(leaves, copy_cache)
        self._compared_leaves = [ref for ref in leaves if ref not in self._tracked_copies]
        self._baseline = [(ref, ref.get()) for ref in graph.refs if ref.key in constant_keys]

    def lock_arrays(self) -> None:
        """Make large arrays and the bounds of spaces read-only, instead of comparing them."""
        leaves = self._compared_leaves
        bound_ids = {id(ref.get()) for ref in leaves if isinstance(ref.owner, gym.spaces.Box)}
        for array, data in self._snapshot_values(leaves).arrays:
            owns_data = type(array) is np.ndarray and array.base is None
            should_lock = len(data) > _MAX_COMPARED_BYTES or id(array) in bound_ids
            if owns_data and should_lock and array.flags.writeable:
                self._exit_stack.callback(array.setflags, write=True)
                array.setflags(write=False)
                self.locked_arrays.append(array)
                self.constant_ids.add(id(array))

    def record_baseline(self) -> None:
        """Record the current contents as those that later checks compare with."""
        self._snapshot_by_leaf = {
            ref: self._snapshot_values([ref]) for ref in self._compared_leaves
        }
        self._snapshot = self._snapshot_values(self._compared_leaves)
        self._compared_ids = set(map(id, self._snapshot.objects))
        # The env can distinguish equal instances with `is`, so states must key them by identity.
        self.constant_ids.update(
            id(value) for value in self._snapshot.objects if has_instance_dict(type(value))
        )

        # A new attribute is detected by the total length of the dictionaries with a fixed set of
        # keys. Those in which a variable may be set or unset need a comparison of names.
        self._owner_dicts = _collect_owner_dicts(self._graph)
        self._allowed_names = {
            dict_id: set(entry.attributes) for dict_id, entry in self._owner_dicts.items()
        }
        self._fixed_key_dicts = [entry.attributes for entry in self._owner_dicts.values()]
        self._fixed_key_count = sum(map(len, self._fixed_key_dicts))
        self._variable_key_dicts: list[tuple[dict[str, Any], set[str]]] = []

        self.accept_assignments()

    def accept_assignments(self) -> None:
        """Make the current value of each attribute its baseline."""
        self._baseline = [(ref, ref.get()) for ref, _ in self._baseline]
        # Parallel lists let `is_unchanged` compare most attributes without a Python loop.
        self._mappings: list[Mapping[str, Any]] = []
        self._keys: list[str] = []
        self._values: list[object] = []
        self._unmapped_baseline: list[tuple[AttributeRef, object]] = []
        for ref, value in self._baseline:
            if (mapping := _find_mapping(ref)) is None:
                self._unmapped_baseline.append((ref, value))
            else:
                self._mappings.append(mapping)
                self._keys.append(ref.name)
                self._values.append(value)
        self._has_contents = bool(
            self._unmapped_baseline or self._tracked_copies or self._snapshot.has_mutable_state
        )

    def mark_attribute_optional(self, ref: AttributeRef) -> None:
        """Do not report it as a change if the attribute `ref` is set or unset."""
        attributes = ref.namespace
        if not isinstance(attributes, dict) or id(attributes) not in self._allowed_names:
            return
        names = self._allowed_names[id(attributes)]
        names.add(ref.name)
        other_dicts = [other for other in self._fixed_key_dicts if other is not attributes]
        if len(other_dicts) < len(self._fixed_key_dicts):
            self._fixed_key_dicts = other_dicts
            self._fixed_key_count = sum(len(self._allowed_names[id(d)]) for d in other_dicts)
            self._variable_key_dicts.append((attributes, names))

    def is_unchanged(self) -> bool:
        """Return whether all constants match the baseline and no attribute was added."""
        try:
            if not all(map(is_, map(getitem, self._mappings, self._keys), self._values)):
                return False
        except KeyError:
            return False
        if sum(map(len, self._fixed_key_dicts)) != self._fixed_key_count:
            return False
        for attributes, allowed_names in self._variable_key_dicts:
            if not allowed_names.issuperset(attributes):
                return False
        return not self._has_contents or self._are_contents_unchanged()

    def _are_contents_unchanged(self) -> bool:
        for ref, value in self._unmapped_baseline:
            if ref.get() is not value:
                return False
        for tracked_copy in self._tracked_copies.values():
            if tracked_copy.is_modified:
                return False
        return self._snapshot.is_unchanged()

    def find_assigned_refs(self) -> list[AttributeRef]:
        """Return the attributes that were assigned, deleted or added since the baseline."""
        refs = [ref for ref, value in self._baseline if ref.get() is not value]
        for attributes, owner, parent in self._owner_dicts.values():
            for name in attributes.keys() - self._allowed_names[id(attributes)]:
                if owner is attributes and parent:
                    # A dictionary whose keys change is a single value, not a record.
                    refs.append(parent)
                else:
                    refs.append(make_child_ref(parent, owner, attributes, name))
        return refs

    def find_mutated_refs(self) -> list[AttributeRef]:
        """Return the attributes that were mutated in place."""
        refs = [ref for ref, graph in self._snapshot_by_leaf.items() if not graph.is_unchanged()]
        return refs + [ref for ref, copy in self._tracked_copies.items() if copy.is_modified]

    def get_original(self, ref: AttributeRef) -> object:
        """Return the value of `ref` or, if that is a write-tracking copy, its original."""
        return self._tracked_copies[ref].original if ref in self._tracked_copies else ref.get()

    def list_unreadable_objects(self) -> list[tuple[AttributeRef, object]]:
        """Return each object whose changes cannot be detected, with the attribute that holds it."""
        snapshots = self._snapshot_by_leaf.items()
        return [(ref, value) for ref, snapshot in snapshots for value in snapshot.opaque_objects]

    def is_constant_object(self, value: object) -> bool:
        """Return whether `value` is reachable from an attribute that is monitored."""
        return id(value) in self.constant_ids or id(value) in self._compared_ids

    def _snapshot_values(self, refs: Iterable[AttributeRef]) -> ObjectGraphSnapshot:
        values = [ref.get() for ref in refs]
        return ObjectGraphSnapshot(values, self.constant_ids, self._ignored_names)

    def _install_tracked_copies(
        self, leaves: list[AttributeRef], copy_cache: dict[int, WriteTrackingCopy]
    ) -> dict[AttributeRef, WriteTrackingCopy]:
        """Replace each large container that has no alias by a write-tracking copy."""
        candidates = {}
        for ref in leaves:
            if type(value := ref.get()) in TRACKABLE_TYPES:
                if id(value) not in copy_cache or copy_cache[id(value)].is_modified:
                    copy_cache[id(value)] = WriteTrackingCopy(value)
                if copy_cache[id(value)].item_count > _MAX_COMPARED_ITEMS:
                    candidates[ref] = copy_cache[id(value)]
        if not candidates:
            return {}
        # A write through another reference to a part of the original would bypass the copy.
        other_values = self._snapshot_values(r for r in self._graph.refs if r not in candidates)
        aliased_ids = self.constant_ids.union(map(id, other_values.objects))
        installed = {}
        for ref, tracked_copy in candidates.items():
            copied_ids = tracked_copy.copy_by_id.keys()
            other_copies = (other for other in candidates.values() if other is not tracked_copy)
            if copied_ids.isdisjoint(aliased_ids) and all(
                copied_ids.isdisjoint(other.copy_by_id.keys()) for other in other_copies
            ):
                installed[ref] = tracked_copy
        for ref, tracked_copy in installed.items():
            self._exit_stack.callback(ref.set, tracked_copy.original)
            ref.set(tracked_copy.copy)
            self.constant_ids.update(map(id, tracked_copy.copy_by_id.values()))
        return installed


def _find_mapping(ref: AttributeRef) -> Mapping[str, Any] | None:
    """Return a built-in mapping that has the value of `ref` under `ref.name`, if one exists."""
    namespace = vars(ref.owner) if isinstance(ref.owner, type) else ref.namespace
    if isinstance(namespace, AttributeAccessor) or ref.name not in namespace:
        return None
    return namespace


def _collect_owner_dicts(graph: AttributeGraph) -> dict[int, _OwnerDict]:
    """Return the attribute dictionary of each owner in `graph`, by the id of the dictionary."""
    owner_dicts = {}
    for ref in graph.refs:
        if type(ref.namespace) is dict and id(ref.owner) in graph.owners:
            owner_dicts[id(ref.namespace)] = _OwnerDict(ref.namespace, ref.owner, ref.parent)
    # An owner that has no attribute yet is not the owner of any reference.
    ref_by_value_id = {id(ref.get()): ref for ref in reversed(graph.refs)}
    for owner_id, owner in graph.owners.items():
        if has_instance_dict(type(owner)) and not (attributes := vars(owner)):
            parent = ref_by_value_id.get(owner_id)
            owner_dicts[id(attributes)] = _OwnerDict(attributes, owner, parent)
    return owner_dicts
