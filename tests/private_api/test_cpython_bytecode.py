"""Tests of the bytecode decoder and its version check."""

import dis
import sys

import pytest

from mdp_gym.private_api import cpython_bytecode
from mdp_gym.private_api.cpython_bytecode import Operation, decode_bytecode, find_global_names
from mdp_gym.private_api.version_checks import UnsupportedVersionError


def list_arguments(function, operation):
    instructions = decode_bytecode(function.__code__).instructions
    return [item.argument for item in instructions if item.operation is operation]


def test_opcode_tables_name_only_existing_opcodes():
    opcodes = {
        *cpython_bytecode._OPERATIONS,
        *cpython_bytecode._SUPERINSTRUCTIONS,
        *cpython_bytecode._PADDING_OPCODES,
        *cpython_bytecode._TERMINATOR_OPCODES,
    }
    assert opcodes <= dis.opmap.keys()


def test_every_opcode_that_accesses_locals_is_decoded():
    # `del` neither reads a local nor assigns it, and pseudo-opcodes never reach a code object.
    opcodes = {dis.opname[opcode] for opcode in dis.haslocal if opcode < 256} - {"DELETE_FAST"}
    assert opcodes <= {*cpython_bytecode._OPERATIONS, *cpython_bytecode._SUPERINSTRUCTIONS}


def test_superinstructions_are_split():
    def multiply_pair(pair):
        left, right = pair
        return left * right

    assert list_arguments(multiply_pair, Operation.STORE_LOCAL) == ["left", "right"]
    assert list_arguments(multiply_pair, Operation.LOAD_LOCAL) == ["pair", "left", "right"]


@pytest.mark.parametrize("constant", [None, True, -1, 1, 1000, 0.5, "text"])
def test_constants_are_decoded_to_their_values(constant):
    assert list_arguments(eval(f"lambda: {constant!r}"), Operation.LOAD_CONSTANT) == [constant]


def test_only_addition_is_decoded_as_add():
    def update_total(total):
        total += 1
        total -= 2
        return (total + 3) * 4

    assert len(list_arguments(update_total, Operation.ADD)) == 2


def test_backward_jump_targets_loop_head():
    def consume_items(items):
        for _ in items:
            pass

    decoded = decode_bytecode(consume_items.__code__)
    (jump,) = (i for i in decoded.instructions if i.operation is Operation.JUMP_TO_LOOP_HEAD)
    head = decoded.instructions[decoded.index_by_offset[jump.jump_target]]
    assert head.operation is Operation.ADVANCE_ITERATOR
    assert head.falls_through
    assert not jump.falls_through


def test_exception_handler_covers_try_body():
    def call_function(function):
        try:
            function()
        except KeyError:
            return

    decoded = decode_bytecode(call_function.__code__)
    (call,) = (i for i in decoded.instructions if i.operation is Operation.CALL_POSITIONAL)
    (handler,) = (entry for entry in decoded.exception_handlers if call.offset in entry.offsets)
    assert handler.target > call.offset


def test_global_names_exclude_attributes_and_locals():
    def store_length(items):
        global length
        length = len(items.values)

    assert find_global_names(store_length.__code__) == ({"len"}, {"length"})


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (sys, "version_info", (3, 14, 0)),
        (sys, "version_info", (3, 16, 0)),
        (sys.implementation, "name", "pypy"),
    ],
)
def test_other_interpreter_disables_only_decoding(monkeypatch, owner, name, value):
    code = (lambda: len).__code__
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        assert find_global_names(code).loaded == {"len"}
        with pytest.raises(UnsupportedVersionError, match=r"bytecode\. Install CPython 3\.15"):
            decode_bytecode(code)


def test_missing_global_opcode_raises_unsupported_version(monkeypatch):
    monkeypatch.setattr(dis, "opmap", {"LOAD_GLOBAL": dis.opmap["LOAD_GLOBAL"]})
    with pytest.raises(UnsupportedVersionError, match="no opcode STORE_GLOBAL"):
        find_global_names((lambda: None).__code__)
