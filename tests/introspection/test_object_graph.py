"""Change detection, in-place restoration and keys of `ObjectGraphSnapshot`."""

import math
import random
import threading
from array import array
from collections import Counter, deque
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from mdp_gym.introspection.object_graph import (
    MISSING,
    AttributeAccessor,
    ObjectGraphSnapshot,
    OpaqueValue,
    SnapshotConstant,
    are_keys_equal,
    is_immutable,
    is_record_type,
    set_entry,
)


@dataclass(slots=True)
class SlottedRecord:
    value: object


@dataclass(frozen=True)
class FrozenRecord:
    value: object


class ListWithAttributes(list):
    pass


def compute_key(*roots, **kwargs):
    return ObjectGraphSnapshot(roots, **kwargs).key


def make_counter_closure():
    count = 0

    def increment_count():
        nonlocal count
        count += 1
        return count

    return increment_count


def make_function_with_default():
    return lambda items=[]: items.append(0)


# Each case is (a factory for the object, a function that mutates it).
MUTATIONS = {
    "list": (lambda: [1, 2], lambda items: items.append(3)),
    "list item": (lambda: [1, 2], lambda items: items.reverse()),
    "list in tuple": (lambda: (0, [1]), lambda pair: pair[1].clear()),
    "list attribute": (ListWithAttributes, lambda items: setattr(items, "name", 1)),
    "dict value": (lambda: {"a": 1}, lambda mapping: mapping.update(a=2)),
    "dict order": (lambda: {"a": 1, "b": 2}, lambda mapping: mapping.update(a=mapping.pop("a"))),
    "counter": (lambda: Counter("aab"), lambda counts: counts.update("a")),
    "set": (lambda: {1, 2}, lambda members: members.remove(1)),
    "deque": (lambda: deque([1, 2], maxlen=2), lambda items: items.append(3)),
    "array": (lambda: array("d", [0.5, 1.5]), lambda items: items.reverse()),
    "bytearray": (lambda: bytearray(b"ab"), lambda items: items.append(0)),
    "ndarray": (lambda: np.zeros((2, 2)), lambda values: values.fill(1)),
    "strided view": (lambda: np.arange(6)[::2], lambda values: values.fill(7)),
    "object ndarray": (lambda: np.array([None, [1]], object), lambda values: values.fill(0)),
    "new attribute": (SimpleNamespace, lambda owner: setattr(owner, "value", 1)),
    "deleted attribute": (lambda: SimpleNamespace(value=1), lambda owner: delattr(owner, "value")),
    "slot": (lambda: SlottedRecord(1), lambda record: setattr(record, "value", 2)),
    "deleted slot": (lambda: SlottedRecord(1), lambda record: delattr(record, "value")),
    "frozen dataclass": (lambda: FrozenRecord([1]), lambda record: record.value.clear()),
    "closure": (make_counter_closure, lambda function: function()),
    "default argument": (make_function_with_default, lambda function: function()),
    "bound method": (lambda: [1].pop, lambda method: method()),
    "partial": (lambda: partial(list.append, [], 1), lambda function: function()),
    "Generator": (lambda: np.random.default_rng(0), lambda rng: rng.random()),
    "RandomState": (lambda: np.random.RandomState(0), lambda rng: rng.random()),
    "Random": (lambda: random.Random(0), lambda rng: rng.random()),
}


@pytest.mark.parametrize(("make_value", "mutate"), MUTATIONS.values(), ids=MUTATIONS)
def test_mutation_is_detected_and_restored(make_value, mutate):
    value = make_value()
    snapshot = ObjectGraphSnapshot([value])
    assert snapshot.has_mutable_state
    assert snapshot.is_unchanged()

    mutate(value)
    assert not snapshot.is_unchanged()
    assert not are_keys_equal(compute_key(value), snapshot.key)

    snapshot.restore()
    assert snapshot.is_unchanged()
    assert are_keys_equal(compute_key(value), snapshot.key)


@pytest.mark.parametrize("name", MUTATIONS)
def test_separately_built_equal_graphs_have_equal_keys(name):
    make_value, _ = MUTATIONS[name]
    assert are_keys_equal(compute_key(make_value()), compute_key(make_value()))


def test_restore_preserves_aliases_and_views():
    board = np.zeros(4)
    items = [1]
    owner = SimpleNamespace(board=board, row=board[2:], first=items, second=items)
    snapshot = ObjectGraphSnapshot([owner])
    owner.row[:] = 5
    owner.board = board.copy()
    owner.second = [1]

    snapshot.restore()

    assert owner.board is board
    assert board.tolist() == [0, 0, 0, 0]
    assert owner.row.base is board
    assert owner.first is owner.second is items


def test_cyclic_graph_is_restored():
    items = []
    items.append(items)
    snapshot = ObjectGraphSnapshot([items])
    items.clear()
    snapshot.restore()
    assert items[0] is items


def test_deep_graph_does_not_exceed_recursion_limit():
    head = []
    for _ in range(10_000):
        head = [head]
    assert len(ObjectGraphSnapshot([head]).objects) == 10_001


def test_key_distinguishes_aliases_from_equal_copies():
    items = [1]
    assert not are_keys_equal(compute_key(items, items), compute_key([1], [1]))


def test_key_distinguishes_view_offsets():
    board = np.zeros(4)
    assert not are_keys_equal(compute_key(board[:2]), compute_key(board[2:]))


def test_key_treats_all_nans_as_equal():
    assert are_keys_equal(compute_key([float("nan")]), compute_key([float("nan")]))


def test_key_comparison_accepts_numpy_scalar_and_tuple():
    assert not are_keys_equal(compute_key(np.int64(1)), compute_key((1, 2)))


def test_object_in_constant_ids_is_compared_by_identity_and_not_restored():
    table = [1]
    constant_ids = {id(table)}
    snapshot = ObjectGraphSnapshot([table], constant_ids)
    table.append(2)
    snapshot.restore()
    assert table == [1, 2]
    assert not snapshot.has_mutable_state
    assert are_keys_equal(compute_key(table, constant_ids=constant_ids), snapshot.key)


def test_snapshot_constant_is_not_traversed():
    constant = SnapshotConstant()
    constant.items = []
    snapshot = ObjectGraphSnapshot([constant])
    constant.items.append(1)
    assert snapshot.is_unchanged()
    assert not are_keys_equal(compute_key(SnapshotConstant()), snapshot.key)


@pytest.mark.parametrize("record_type", [SimpleNamespace, SlottedRecord])
def test_ignored_attribute_is_excluded_from_key(record_type):
    first_key = compute_key(record_type(value=[1]), ignored_names={"value"})
    second_key = compute_key(record_type(value=[2]), ignored_names={"value"})
    assert are_keys_equal(first_key, second_key)


def test_unreadable_objects_are_listed_as_opaque():
    iterator = iter([1, 2])
    view = memoryview(b"12")
    snapshot = ObjectGraphSnapshot([[iterator, view, threading.Lock()]])
    assert snapshot.opaque_objects == [iterator, view]


def test_opaque_value_is_keyed_by_its_parts():
    class Interval(OpaqueValue):
        def __init__(self, low, name):
            self.low = low
            self.name = name

        def get_key_parts(self):
            return (self.low,)

    interval = Interval(0, "first")
    snapshot = ObjectGraphSnapshot([interval])
    assert snapshot.opaque_objects == [interval]
    assert are_keys_equal(compute_key(Interval(0, "second")), snapshot.key)
    assert not are_keys_equal(compute_key(Interval(1, "first")), snapshot.key)


def test_normalized_set_order_is_reproduced_by_restore():
    members = set(range(100))
    members.difference_update(set(range(100)) - {3, 64})
    snapshot = ObjectGraphSnapshot([members])
    snapshot.normalize_set_order()
    normalized_order = list(members)
    assert snapshot.is_unchanged()

    members.update(range(100))
    snapshot.restore()
    assert list(members) == normalized_order


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, True),
        (np.float32(0.5), True),
        ((1, ("a", None, 2.5)), True),
        (math.nan, False),
        ((1, (math.nan,)), False),
        ((1, []), False),
    ],
)
def test_is_immutable_rejects_containers_and_nan(value, expected):
    assert bool(is_immutable(value)) is expected


@pytest.mark.parametrize(
    ("cls", "expected"),
    [(FrozenRecord, True), (SlottedRecord, True), (ListWithAttributes, False), (np.ndarray, False)],
)
def test_record_types_keep_all_state_in_attributes(cls, expected):
    assert is_record_type(cls) is expected


def test_accessor_bypasses_custom_setattr():
    record = FrozenRecord(1)
    accessor = AttributeAccessor(record)
    set_entry(accessor, "value", 2)
    assert record.value == 2
    set_entry(accessor, "value", MISSING)
    assert accessor.get("value", MISSING) is MISSING


def test_class_accessor_ignores_inherited_attributes():
    class Base:
        value = 1

    class Derived(Base):
        pass

    accessor = AttributeAccessor(Derived)
    assert accessor.get("value", MISSING) is MISSING
    accessor["value"] = 2
    assert accessor.pop("value") == 2
    assert Derived.value == 1
