"""Python's tables have a row for everything in C's, and saved programs still read C's."""

import numpy as np
import pytest

import gpureduce as gr
from gpureduce import _core
from gpureduce._autodiff import chain
from gpureduce._autodiff.primitive import Primitive
from gpureduce._autodiff.rules import RULES
from gpureduce._base.operations import traits_of

NEVER_FLOAT = """less less_equal greater greater_equal equal not_equal
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"""
# A trace runs these as other operations.
REWRITTEN = {"sum_columns", "mean_vector", "dot", "minmax", "mean_var"}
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


def test_every_operation_with_a_float_result_has_a_derivative():
    operations = map(traits_of, _core.OPERATIONS.values())
    names = [traits.name for traits in operations if not (traits.counts or traits.gives_positions)]
    assert {Primitive(name, 0).action for name in names} - set(RULES) == REWRITTEN


def test_operators_keep_their_numbers():
    names = SAVED_OPERATORS.split()
    assert [_core.OPERATORS[name] for name in names] == list(range(len(names)))
