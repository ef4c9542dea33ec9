"""Python's tables have a row for everything in C's, and saved programs still read C's."""

import numpy as np
import pytest

import gpureduce as gr
from gpureduce import _core
from gpureduce._arrays import units
from gpureduce._autodiff import chain, rules
from gpureduce._base.call import Call
from gpureduce._base.operations import OPERATIONS, Grouping, Window, operation_for
from oracle import assert_same_bits

NEVER_FLOAT = """less less_equal greater greater_equal equal not_equal
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"""
# An exported program holds the numbers of its operators, so a new one goes after these.
SAVED_OPERATORS = """source constant cast add subtract multiply divide floor_divide remainder power
    negative absolute square sign minimum maximum less less_equal greater greater_equal equal
    not_equal bitwise_and bitwise_or bitwise_xor invert left_shift right_shift sqrt floor ceil trunc
    rint copysign exp expm1 log log1p sin cos tanh where exp_of_gap chain_multiply chain_divide
    logsumexp_term logsumexp_rest"""


def test_every_operator_of_floats_has_a_rule_for_each_operand():
    counts = {name: _core.OPERAND_COUNTS[number] for name, number in _core.OPERATORS.items()}
    needed = {name: count for name, count in counts.items() if name not in NEVER_FLOAT.split()}
    assert {name: len(rules) for name, rules in chain.RULES.items()} == needed


def test_a_missing_rule_is_an_error_and_not_a_zero(monkeypatch):
    monkeypatch.delitem(chain.RULES, "tanh")
    with pytest.raises(NotImplementedError, match="tanh has no row"):
        chain.adjoint_of(None, gr.map(np.tanh, np.ones(2)), np.ones(2), 0)


every_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)


@every_operation
def test_a_result_with_values_has_a_derivative_and_a_unit(operation):
    for statistic in operation.statistics if operation.gives_values else ():
        assert statistic in rules.RULES, "add its derivative to _autodiff/rules.py"
        assert operation.chooses or statistic in units.FUNCTIONS, "add it to _arrays/units.py"
        if not operation.is_binned:  # a rule may run the general form on other terms
            assert operation_for(statistic, operation.makes_groups, operation.scans)


@every_operation
def test_the_two_nan_forms_differ_in_nothing_else(operation):
    plain, skipping = operation.nan_form(False), operation.nan_form(True)
    assert not plain.skips_nan
    if skipping is not plain:
        assert (skipping.name, skipping.skips_nan) == (f"nan{plain.name}", True)
        assert (skipping.statistics, skipping.nan_form(False)) == (plain.statistics, plain)
    else:
        assert f"nan{plain.name}" not in OPERATIONS


def call_on_vectors(operation, x, other, labels):
    """Make a call of any operation from its fields alone. It ignores operands that it lacks."""
    call = Call(operation, x, other, axis=0)
    if operation.is_binned:
        operands = (x, labels) if operation.gives_values else (labels, None)
        edges = np.arange(4) if "histogram" in operation.name else None
        call = Call(operation, *operands, groups=Grouping(3, False, edges))
    elif operation.makes_groups:
        call = call._replace(y=labels, weights=other, groups=Grouping(3, False))
    elif operation.has_fixed_axes:
        is_dot = operation.statistics == ("dot",)
        call = Call(operation, x, other) if is_dot else Call(operation, x[:, None])
    elif operation.rolls:
        call = call._replace(window=Window(5, 1, 2))
    return call._replace(fractions=np.array(0.3)) if "quantile" in operation.name else call


@every_operation
def test_every_operation_gives_the_same_bits_under_dask(operation):
    da = pytest.importorskip("dask.array")
    if operation.name == "Groups":
        return  # it only sorts labels
    arrays = *np.random.default_rng(0).standard_normal((2, 30)), np.arange(30) % 3
    plain = call_on_vectors(operation, *arrays).run()
    lazy = call_on_vectors(operation, *(da.from_array(array, 7) for array in arrays)).run()
    pairs = zip(lazy, plain, strict=True) if isinstance(plain, tuple) else [(lazy, plain)]
    for found, expected in pairs:
        assert_same_bits(found.compute(), expected)


def test_operators_keep_their_numbers():
    names = SAVED_OPERATORS.split()
    assert [_core.OPERATORS[name] for name in names] == list(range(len(names)))
