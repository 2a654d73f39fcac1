"""Tests of loop detection, liveness analysis, retry counters and tail calls.

Each case is compiled by the running interpreter, so these tests show whether a new CPython release
emits the instruction sequences that the analysis expects.
"""

import inspect
import math
import sys
import textwrap
from types import SimpleNamespace

import pytest

from mdp_gym.exploration.randomness.bytecode_analysis import FUNCTION_ENTRY, analyze_loops
from mdp_gym.private_api.version_checks import UnsupportedVersionError


def compile_function(body, **global_values):
    """Return `function(draw, x, y)` with the given `body`."""
    exec(f"def function(draw, x, y):\n{textwrap.indent(body, '    ')}", global_values)
    return global_values["function"]


def analyze_body(body):
    return analyze_loops(compile_function(body).__code__)


def list_loops(analysis):
    """Return the `for` and `while` loops that can be instrumented, in order of offset."""
    return [loop for head, loop in sorted(analysis.loops.items()) if head != FUNCTION_ENTRY]


def get_only_loop(body):
    (loop,) = list_loops(analyze_body(body))
    return loop


def record_call_offsets(function):
    """Run `function` and return its `f_lasti` at each call of `draw`, which returns False."""
    offsets = []

    def record_offset(*args, **kwargs):
        offsets.append(inspect.currentframe().f_back.f_lasti)
        return False

    function(record_offset, 1, 1)
    return offsets


def test_function_without_loops_has_only_entry_loop():
    analysis = analyze_body("y = x + 1\nreturn y")
    assert not analysis.heads
    assert analysis.loops.keys() == {FUNCTION_ENTRY}
    assert analysis.loops[FUNCTION_ENTRY].live_locals == {"x"}


def test_loop_spans_only_calls_in_its_body():
    function = compile_function("draw()\nwhile x:\n    x = draw()\ndraw()")
    (loop,) = list_loops(analyze_loops(function.__code__))
    is_inside = [loop.head <= offset <= loop.end for offset in record_call_offsets(function)]
    assert is_inside == [False, True, False]


def test_continue_does_not_end_loop():
    function = compile_function(
        "while x:\n    x = 0\n    if not y:\n        continue\n    draw()",
    )
    (loop,) = list_loops(analyze_loops(function.__code__))
    (offset,) = record_call_offsets(function)
    assert loop.head <= offset <= loop.end


def test_inner_loop_lies_within_outer_loop():
    analysis = analyze_body("while x:\n    while y:\n        y = draw()\n    x = draw()")
    outer, inner = list_loops(analysis)
    assert outer.head < inner.head < inner.end < outer.end
    assert analysis.heads == {outer.head, inner.head}


def test_long_loop_with_extended_jump_arguments_is_found():
    loop = get_only_loop("for _ in range(3):\n" + "    x = draw(x)\n" * 200)
    assert loop.live_locals == {"draw", "x"}
    assert loop.end - loop.head > 512


@pytest.mark.parametrize(
    ("body", "expected_names"),
    [
        pytest.param("while draw():\n    pass", {"draw"}, id="unused"),
        pytest.param("while draw():\n    pass\nreturn x", {"draw", "x"}, id="read after loop"),
        pytest.param(
            "while True:\n    x = draw()\n    if x:\n        return x",
            {"draw"},
            id="assigned before read",
        ),
        pytest.param(
            "while True:\n    if draw():\n        x = 0\n    if x:\n        return",
            {"draw", "x"},
            id="assigned on one branch",
        ),
        pytest.param(
            "while True:\n    x, y = draw()\n    if x < y:\n        return",
            {"draw"},
            id="superinstructions",
        ),
        pytest.param(
            "try:\n    while True:\n        x = draw()\nexcept KeyError:\n    return x",
            {"draw", "x"},
            id="read by exception handler",
        ),
        pytest.param(
            "closure = lambda: x\nwhile draw():\n    x = 0", {"draw", "x"}, id="cell variable"
        ),
        pytest.param(
            "while draw():\n    [x for x in (1, 2)]\nreturn x",
            {"draw", "x"},
            id="shadowed by comprehension",
        ),
    ],
)
def test_live_locals_at_loop_head(body, expected_names):
    assert get_only_loop(body).live_locals == expected_names


@pytest.mark.parametrize(
    ("body", "reads_item"),
    [
        ("for i in range(x):\n    draw()", False),
        ("for i in range(x):\n    draw(i)", True),
        ("for i in range(x):\n    draw()\nreturn i", True),
        ("for i in range(x):\n    i = draw()\n    draw(i)", False),
    ],
)
def test_for_loop_reports_whether_item_is_read(body, reads_item):
    assert get_only_loop(body).reads_item == reads_item


def test_for_loop_reports_offset_of_iterable_call():
    offsets = []

    def make_iterable():
        offsets.append(inspect.currentframe().f_back.f_lasti)
        return []

    function = compile_function("for _ in x():\n    draw()")
    function(None, make_iterable, None)
    (loop,) = list_loops(analyze_loops(function.__code__))
    assert offsets == [loop.iterable_call]


@pytest.mark.parametrize(
    "body",
    [
        "for _ in x:\n    draw()",
        "for _ in range(1, x):\n    draw()",
        "for i, j in enumerate(x):\n    draw()",
        "return [draw() for _ in range(x)]",
    ],
)
def test_for_loop_with_hidden_state_is_only_listed_as_head(body):
    analysis = analyze_body(body)
    assert len(analysis.heads) == 1
    assert not list_loops(analysis)


@pytest.mark.parametrize("statement", ["yield x", "locals()", "eval('x')", "exec('x')"])
def test_generator_or_dynamic_access_disables_analysis(statement):
    analysis = analyze_body(f"while draw():\n    {statement}")
    assert not analysis.heads
    assert not analysis.loops


@pytest.mark.parametrize("increment", ["count += 1", "count = count + 1"])
@pytest.mark.parametrize(
    ("condition", "expected_bound"),
    [
        ("count < 10", 10),
        ("count < 1000", 1000),
        ("count < x", 5),
        ("count <= LIMIT", 7),
        ("count < y.settings.limit", 9),
        ("count < y.undefined", None),
        ("draw()", math.inf),
    ],
)
def test_retry_counter_bound_is_evaluated_in_frame(increment, condition, expected_bound):
    function = compile_function(f"count = 0\nwhile {condition}:\n    {increment}")
    (loop,) = list_loops(analyze_loops(function.__code__))
    frame = SimpleNamespace(
        f_globals={"LIMIT": 7},
        f_locals={"x": 5, "y": SimpleNamespace(settings=SimpleNamespace(limit=9))},
    )
    assert loop.counter.name == "count"
    assert loop.counter.bound.evaluate(frame) == expected_bound


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("while x < 9:\n    x += 2", id="increment of 2"),
        pytest.param("while x < 9:\n    x += 1.0", id="float increment"),
        pytest.param("while x < 9:\n    x -= 1", id="decrement"),
        pytest.param("while x < 9:\n    y = x + 1", id="stored in another local"),
        pytest.param("while x < 9:\n    x += 1\n    x += 1", id="two increments"),
        pytest.param("x += 1\nwhile x < 9:\n    draw()", id="increment outside loop"),
        pytest.param("while x < 9:\n    x += 1\nreturn x", id="value is read"),
        pytest.param("while x < 9 and x != 5:\n    x += 1", id="two bounds"),
        pytest.param("while x < 2 * y:\n    x += 1", id="computed bound"),
    ],
)
def test_other_locals_are_not_retry_counters(body):
    assert get_only_loop(body).counter is None


@pytest.mark.parametrize(
    ("body", "is_tail_call"),
    [
        ("return draw(x)", True),
        ("return draw(x=x)", True),
        ("return draw(*[x])", True),
        ("draw(x)", True),
        ("return 1 + draw(x)", False),
        ("draw(x)\nreturn x", False),
        ("if not x:\n    return 1\ndraw(x)", False),
    ],
)
def test_tail_calls_match_frame_offsets(body, is_tail_call):
    function = compile_function(body)
    (offset,) = record_call_offsets(function)
    assert (offset in analyze_loops(function.__code__).tail_calls) == is_tail_call


def test_unsupported_interpreter_raises(monkeypatch):
    code = compile_function("while draw():\n    pass").__code__
    analyze_loops.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 16, 0))
        with pytest.raises(UnsupportedVersionError, match=r"Install CPython 3\.15"):
            analyze_loops(code)
