"""Random calls have the derivatives that PyTorch and JAX find for their own functions.

Our side gets NaNs and infinities in all that is masked, dropped or never used. Their side picks out
the elements of each used output first, so it never meets one. Their sums round, hence a tolerance.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import bank
import gpureduce as gr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
ROWS, COLUMNS, GROUPS = 12, 2, 5


def _variance(xp, x, w):
    return ((x - x.mean()) ** 2).sum() / (len(x) - 1)


# name: (our options, the same of one output's elements x and weights w in a framework)
OF_BOTH = {
    "sum": ({}, lambda xp, x, w: x.sum()),
    "mean": ({}, lambda xp, x, w: x.mean()),
    "var": ({"ddof": 1}, _variance),
    "std": ({"ddof": 1}, lambda xp, x, w: _variance(xp, x, w) ** 0.5),
    "max": ({}, lambda xp, x, w: x.max()),
    "quantile": ({"q": 0.3}, lambda xp, x, w: xp.quantile(x, 0.3)),
}
REDUCTIONS = {
    **OF_BOTH,
    **{f"group_{name}": own for name, own in OF_BOTH.items()},
    "norm": ({}, lambda xp, x, w: (x * x).sum() ** 0.5),
    "logsumexp": ({}, lambda xp, x, w: xp.log(xp.exp(x).sum())),
    "group_logsumexp": ({}, lambda xp, x, w: xp.log(xp.exp(x).sum())),
    "percentile": ({"q": 29}, lambda xp, x, w: xp.quantile(x, 0.29)),
    "average weighted": ({}, lambda xp, x, w: (x * w).sum() / w.sum()),
    "group_last": ({}, lambda xp, x, w: x[-1]),
    "group_sum weighted": ({}, lambda xp, x, w: (x * w).sum()),
    "group_mean weighted": ({}, lambda xp, x, w: (x * w).sum() / w.sum()),
}
# Each formula is given as users write it, and in a form that has no NaN on its other branch.
FORMULAS = [
    (None, lambda xp, x, w: x),
    (lambda x, w: (x * w) ** 2, lambda xp, x, w: (x * w) ** 2),
    (lambda x, w: np.tanh(x / w) + w**x, lambda xp, x, w: xp.tanh(x / w) + w**x),
    (
        lambda x, w: np.where(x > 0, np.sqrt(x) * np.log(x * w), x),
        lambda xp, x, w: xp.where(x > 0, abs(x) ** 0.5 * xp.log(abs(x) * w), x),
    ),
]


def _torch(torch, device):
    def put(array):
        return torch.from_numpy(np.array(array)).to(device)

    def jvp(function, tangent):
        return lambda point: torch.func.jvp(function, (point,), (tangent,))[1]

    return SimpleNamespace(
        xp=torch, put=put, grad=torch.func.grad, jvp=jvp, run=lambda f, point: f(point).cpu()
    )


def _jax(jax):
    def jvp(function, tangent):
        return lambda point: jax.jvp(function, (point,), (tangent,))[1]

    xp = jax.numpy
    return SimpleNamespace(
        xp=xp, put=xp.asarray, grad=jax.grad, jvp=jvp, run=lambda f, p: jax.jit(f)(p)
    )


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def framework(request, library):
    module = request.getfixturevalue(library)
    if library == "torch":
        yield _torch(module, request.param)
        return
    with module.enable_x64(), module.default_device(module.devices(request.param)[0]):
        yield _jax(module)


def _losses(framework, name, rng, formula):
    """Return our loss and theirs, of a matrix whose last column is the weights."""
    xp, put, (options, theirs) = framework.xp, framework.put, REDUCTIONS[name]
    is_grouped = name.startswith("group_")
    mask = rng.random((ROWS, COLUMNS)) < 0.8
    mask[:, 1] &= is_grouped or rng.random() < 0.5
    labels = rng.choice([-1, 0, 0, 0, 1, 1, 3, 9], ROWS) if is_grouped else np.zeros(ROWS, int)
    mask[:3, 0], labels[:3] = True, 0
    used, poison = [], rng.choice([np.nan, np.inf, -np.inf], (ROWS, COLUMNS))
    for group, column in np.ndindex(GROUPS, COLUMNS):
        rows = np.flatnonzero((labels == group) & mask[:, column])
        if len(rows) > 1 and (not used or rng.random() < 0.7):
            used.append((group, column, put(rows)))
            poison[rows, column] = 0

    def ours(point):
        x, w = point[:, :-1] + put(poison), point[:, -1]
        terms = gr.map(formula[0], x, w[:, None]) if formula[0] else x
        given = options | {"axis": 0, "where": put(mask)}
        given |= {"labels": put(labels), "size": GROUPS, "mode": "drop"} if is_grouped else {}
        given |= {"weights": w} if name.endswith("weighted") else {}
        found = getattr(gr, name.split()[0])(terms, **given).reshape(-1, COLUMNS)
        return sum(xp.sin(found[group, column]) for group, column, _ in used)

    def of_framework(point):
        w = point[:, -1]
        terms = formula[1](xp, point[:, :-1], w[:, None])
        return sum(xp.sin(theirs(xp, terms[rows, column], w[rows])) for _, column, rows in used)

    return ours, of_framework


def _derivatives(framework, loss, u, v, point):
    grad, jvp = framework.grad, framework.jvp
    found = [
        grad(loss),
        jvp(loss, u),
        grad(lambda own: (grad(loss)(own) * u).sum()),
        jvp(grad(loss), u),
        grad(jvp(loss, u)),
        jvp(jvp(loss, u), v),
    ]
    return framework.xp.concatenate([own(point).reshape(-1) for own in found])


@pytest.mark.parametrize("library", ["torch", "jax"])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_both_orders_in_both_modes(framework, library, name):
    rng = bank.generator(name, library)
    # JAX takes long to compile, so it gets one of the formulas.
    for number in rng.permutation(len(FORMULAS))[: 1 if library == "jax" else None]:
        point, u, v = rng.normal(size=(3, ROWS, COLUMNS + 1))
        point[:, -1] = rng.uniform(0.5, 2, ROWS)
        point, u, v = map(framework.put, (point, u, v))
        ours, theirs = (
            np.asarray(framework.run(partial(_derivatives, framework, loss, u, v), point))
            for loss in _losses(framework, name, rng, FORMULAS[number])
        )
        assert np.isfinite(theirs).all()
        assert theirs.any()
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10, err_msg=f"formula {number}")
