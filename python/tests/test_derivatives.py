"""Derivatives of any order and in both modes, against finite differences and against PyTorch's own operators."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from kinds import dominant
from models import convection
from test_graph import DST, OPS, SRC

import spargo

torch = pytest.importorskip("torch")

REDUCERS = ["sum", "mean", "max", "min"]


def check(function, *inputs):
    """First and second derivatives in both modes, also of batches. They must give the same bits twice."""
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("reduce", REDUCERS)
def test_gspmm_has_its_derivatives(g, leaf, op, reduce):
    x, e = leaf(7, 2, 3), leaf(30, 2, 1)
    assert torch.autograd.gradcheck(lambda x, e: spargo.gspmm(g, op, reduce, x, e), (x, e), fast_mode=x.is_cuda)
    check(lambda x, e: spargo.gspmm(g, op, reduce, x, e), x, e)
    check(lambda x, e: spargo.gspmm(g, op, reduce, x, e), leaf(7), leaf(30, 2))
    if op in ("mul", "div"):
        check(lambda x: spargo.gspmm(g, op, reduce, x, e.detach()), x)
        check(lambda e: spargo.gspmm(g, op, reduce, x.detach(), e), e)


@pytest.mark.parametrize("op", [*OPS, "dot"])
def test_gsddmm_has_its_derivatives(g, leaf, op):
    x, z = leaf(7, 2, 3), leaf(5, 3)
    assert torch.autograd.gradcheck(lambda x, z: spargo.gsddmm(g, op, x, z), (x, z), fast_mode=x.is_cuda)
    check(lambda x, z: spargo.gsddmm(g, op, x, z), x, z)
    check(lambda e, x: spargo.gsddmm(g, op, e, x, "e", "u"), leaf(30, 2), leaf(7, 2))
    check(lambda z, e: spargo.gsddmm(g, op, z, e, "v", "e"), leaf(5), leaf(30))


@pytest.mark.parametrize("norm_by", ["dst", "src"])
def test_edge_softmax_has_its_derivatives(g, leaf, norm_by):
    for scores in leaf(30, 2), leaf(30):
        check(lambda scores: spargo.edge_softmax(g, scores, norm_by=norm_by), scores)


def test_a_zero_that_no_edge_reads_gives_no_nan(torch_kind):
    g = spargo.Graph(torch_kind.dense([0, 1]), torch_kind.dense([1, 1]), 2, 2)
    weights = torch_kind.dense([1.0, 3.0]).requires_grad_()
    check(lambda w: spargo.gsddmm(g, "div", w, spargo.gspmm(g, "copy_rhs", "sum", None, w), "e", "v"), weights)


@pytest.mark.parametrize(
    ("dtype", "a", "w", "expected"),
    [("f8", 1, 0, -np.inf), ("f2", 2**-10, 2**-9, -256), ("f4", 2**-70, 2**-70, -(2**70))],
)
def test_a_small_divisor_has_one_derivative_in_both_modes(torch_kind, dtype, a, w, expected):
    g = spargo.Graph(torch_kind.dense([0]), torch_kind.dense([0]))
    a, w = (torch_kind.dense(np.array([x], dtype)) for x in (a, w))
    for jacobian in torch.func.jacfwd, torch.func.jacrev:
        assert jacobian(lambda w: spargo.gspmm(g, "div", "sum", a, w))(w).item() == expected


def energy(g, reduce, x):
    scores = spargo.gsddmm(g, "dot", x.sin(), x[:5])
    weights = spargo.gsddmm(g, "div", spargo.edge_softmax(g, scores), 2 + x[:5].cos(), "e", "v")
    return spargo.gspmm(g, "mul", reduce, x, weights).square().sum()


def plain_energy(reduce, x):
    scores, total = (x.sin()[SRC] * x[DST]).sum(-1, keepdim=True), 0
    for node in np.unique(DST):
        edges = np.flatnonzero(DST == node)
        messages = x[SRC[edges]] * scores[edges].softmax(0) / (2 + x[node].cos())
        total = total + getattr(messages, reduce.replace("max", "amax"))(0).square().sum()
    return total


def compositions():
    """Every way to take a third derivative."""
    modes = torch.func.jacrev, torch.func.jacfwd
    return [lambda f, a=a, b=b, c=c: a(b(c(f))) for a in modes for b in modes for c in modes]


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_third_derivatives_of_message_passing_are_right_in_every_mode(g, leaf, reduce):
    x, directions = leaf(7, 2).detach(), leaf(2, 7, 2).detach()

    def along(function):
        return lambda t: function(x + torch.tensordot(t, directions, 1))

    origin = x.new_zeros(2)
    expected = compositions()[0](along(lambda x: plain_energy(reduce, x)))(origin)
    for third in compositions():
        torch.testing.assert_close(third(along(lambda x: energy(g, reduce, x)))(origin), expected)


def test_a_loss_on_forces_has_its_gradient(g, leaf):
    def gradient(energy, x):
        (forces,) = torch.autograd.grad(energy(x), x, create_graph=True)
        return torch.autograd.grad(forces.square().sum(), x)

    x = leaf(7, 2)
    torch.testing.assert_close(
        gradient(lambda x: energy(g, "sum", x), x), gradient(lambda x: plain_energy("sum", x), x)
    )


@pytest.mark.parametrize("axes", [(0, None), (None, 2), (1, 0)])
@pytest.mark.parametrize("features", [((2, 3), (2, 1)), ((), (3,)), ((), ())])
def test_vmap_is_the_loop(g, leaf, axes, features):
    def layer(x, e):
        return spargo.gspmm(g, "mul", "max", x, spargo.edge_softmax(g, spargo.gsddmm(g, "add", x, e, "u", "e")))

    for function in layer, torch.func.grad(lambda x, e: layer(x, e).square().sum(), 1):
        batches = leaf(4, 7, *features[0]).detach(), leaf(4, 30, *features[1]).detach()
        in_dims = tuple(axis and min(axis, x.ndim - 1) for x, axis in zip(batches, axes, strict=True))
        pairs = list(zip(batches, in_dims, strict=True))
        found = torch.vmap(function, in_dims)(*(x[0] if axis is None else x.movedim(0, axis) for x, axis in pairs))
        expected = [function(*(x[0 if axis is None else k] for x, axis in pairs)) for k in range(4)]
        torch.testing.assert_close(found, torch.stack(expected))


@pytest.mark.parametrize("vectorize", [False, True])
def test_a_jacobian_may_be_batched(torch_kind, vectorize):
    g = spargo.Graph(torch_kind.dense([0, 1]), torch_kind.dense([1, 0]))
    for function in lambda x: spargo.gspmm(g, "copy_lhs", "sum", x, None), lambda b: spargo.solve([[0, 1], [1, 0]], b):
        jacobian = torch.autograd.functional.jacobian(function, torch_kind.dense([1.0, 1.0]), vectorize=vectorize)
        assert np.allclose(torch_kind.fetch(jacobian), [[0, 1], [1, 0]])


def test_a_hook_may_keep_copies_of_the_saved_tensors(torch_kind, leaf):
    x, A = leaf(7, 2), dominant(7)

    def loss():
        g = spargo.Graph(torch_kind.dense(SRC), torch_kind.dense(DST), 7, 5)
        return energy(g, "max", spargo.solve(A, x))

    expected = torch.autograd.grad(loss(), x)
    for hooks in torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x), torch.autograd.graph.save_on_cpu():
        with hooks:
            out = loss()
        gc.collect()
        torch.testing.assert_close(torch.autograd.grad(out, x), expected)
    out = torch.utils.checkpoint.checkpoint(loss, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(out, x), expected)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("hermitian", [True, False])
@pytest.mark.parametrize(("block_size", "columns", "transpose"), [(1, (), False), (2, (2,), False), (2, (), True)])
def test_a_solve_has_its_derivatives(torch_kind, leaf, dtype, hermitian, block_size, columns, transpose):
    A = dominant(6, dtype, hermitian)
    A = A.tobsr((2, 2)) if block_size == 2 else A
    values, indices, offsets = map(torch_kind.dense, (A.data, A.indices, A.indptr))

    def solve(values, b):
        return spargo.solve((values, indices, offsets), b, rtol=1e-14, transpose=transpose)

    inputs = values.requires_grad_(), leaf(6, *columns, dtype=dtype)
    assert torch.autograd.gradcheck(solve, inputs, fast_mode=values.is_cuda)
    check(solve, *inputs)


@pytest.mark.parametrize(("of_matrix", "of_rhs"), [("float64", "complex128"), ("complex128", "float64")])
@pytest.mark.parametrize(("batch", "columns"), [((), ()), ((), (2,)), ((3,), ()), ((3,), (2,))])
def test_a_dense_solve_has_its_derivatives(torch_kind, leaf, of_matrix, of_rhs, batch, columns):
    def solve(X, b):
        A = X @ X.conj_physical().mT + torch.eye(4, device=X.device) if batch else X + 9 * torch.eye(4, device=X.device)
        return spargo.solve(A, b, rtol=1e-14)

    check(solve, leaf(*batch, 4, 4, dtype=of_matrix), leaf(*batch, 4, *columns, dtype=of_rhs))


def test_a_hessian_through_a_solve_is_not_zero(torch_kind):
    values, columns, offsets = (torch_kind.dense(x) for x in ([2.0, 3.0], [0, 1], [0, 1, 2]))

    def total(t):
        return spargo.solve((values * t, columns, offsets), torch.ones_like(values)).sum()

    # It is 5 / (6 t).
    one = torch_kind.dense(1.0)
    assert torch.autograd.functional.hessian(total, one).item() == pytest.approx(5 / 3)
    assert [third(total)(one).item() for third in compositions()] == pytest.approx([-5] * 8)


@pytest.mark.parametrize(
    "options", [{}, {"atol": 1e-6}, {"method": "cg"}, {"preconditioner": lambda r: r, "threads": 1}]
)
@pytest.mark.parametrize("rows", [[[2.0, 0], [1, 3]], [[2.0, 1], [1, 3]]])
def test_a_small_derivative_is_that_of_the_matrix_as_it_was(options, rows):
    A, b = sp.csr_array(rows), torch.ones(2, dtype=torch.float64, requires_grad=True)
    _, tangent = torch.func.jvp(lambda b: spargo.solve(A, b, **options), (b,), (1e-9 * b,))
    assert np.allclose(1e9 * tangent.detach(), np.linalg.solve(rows, [1, 1]))
    x = spargo.solve(A, b, **options)
    A.data *= 2
    (1e-9 * x.sum()).backward()
    assert np.allclose(1e9 * b.grad, np.linalg.solve(np.transpose(rows), [1, 1]))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_tensor_gets_the_gradient_of_its_entries(torch_kind, leaf, layout, dtype):
    matrix = dominant(8, dtype, hermitian=False)
    dense, b = torch_kind.dense(matrix.toarray()).requires_grad_(), leaf(8, dtype=dtype)
    A = getattr(dense.detach(), f"to_sparse_{layout}")().requires_grad_()
    expected = torch.autograd.grad(torch.linalg.solve(dense, b).abs().sum(), (dense, b))
    found = torch.autograd.grad(spargo.solve(A, b, rtol=1e-12).abs().sum(), (A, b))
    torch.testing.assert_close((found[0].to_dense(), found[1]), (expected[0] * (dense != 0), expected[1]))
    torch.testing.assert_close(torch.autograd.grad(spargo.solve(matrix, b).abs().sum(), b)[0], expected[1])


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_tensor_refuses_a_second_derivative(torch_kind, leaf, layout):
    def total(dense):
        return spargo.solve(getattr(dense, f"to_sparse_{layout}")(), leaf(4).detach()).sum()

    with pytest.raises(NotImplementedError, match="only a first derivative"):
        torch.autograd.functional.hessian(total, torch_kind.dense(dominant(4).toarray()))


def test_a_gradient_that_has_overflowed_goes_on(leaf):
    b = leaf(4, 2)
    gradient = torch.ones_like(b)
    gradient[0, 0] = torch.inf
    spargo.solve(dominant(4), b).backward(gradient)
    assert b.grad[:, 0].isnan().all() and b.grad[:, 1].isfinite().all()


def test_a_recorded_solve_takes_what_any_other_does(leaf):
    A, b, kinds = dominant(6), leaf(6), set()
    expected = spargo.solve(A, b.detach())
    for dtype in "int16", "uint32", "uint64":
        torch.testing.assert_close(spargo.solve((A.data, A.indices.astype(dtype), A.indptr.astype(dtype)), b), expected)
    spargo.solve(A, b, preconditioner=lambda r: kinds.add(type(r)) or r).sum().backward()
    assert kinds == {np.ndarray}
    m, dense = scipy.sparse.linalg.spilu(A.tocsc()), torch.tensor(A.toarray())
    torch.testing.assert_close(spargo.solve(dense, b, preconditioner=m), expected)
    assert torch.vmap(spargo.solve, (0, None))(dense.expand(0, 6, 6), b).shape == (0, 6)


def test_the_values_of_a_complex_coo_tensor_get_their_gradient(torch_kind):
    A, b = convection(3).tocoo(), torch_kind.dense(np.ones(9, complex))
    values, places = torch_kind.dense(A.data * (1 + 0.3j)).requires_grad_(), torch_kind.dense(np.stack([A.row, A.col]))

    def gradient(solve):
        matrix = torch.sparse_coo_tensor(places, values, check_invariants=True)
        return torch.autograd.grad(solve(matrix).abs().sum(), values)

    expected = gradient(lambda matrix: torch.linalg.solve(matrix.to_dense(), b))
    torch.testing.assert_close(gradient(lambda matrix: spargo.solve(matrix, b, rtol=1e-12)), expected)


@pytest.mark.parametrize("compiles", [False, True])
def test_one_factor_serves_every_derivative(torch_kind, leaf, monkeypatch, compiles):
    from spargo._torch import solve as operator

    A, made, make = dominant(6), [], operator.single_use
    monkeypatch.setattr(operator, "single_use", lambda *arguments: made.append(0) or make(*arguments))
    values, indices, offsets = map(torch_kind.dense, (A.data, A.indices, A.indptr))

    def loss(values, b):
        return spargo.solve((values, indices, offsets), b).square().sum()

    torch.compiler.reset()
    function = torch.compile(loss, fullgraph=True, backend="aot_eager") if compiles else loss
    out = function(values.requires_grad_(), leaf(6))
    (gradient,) = torch.autograd.grad(out, values, create_graph=not compiles)
    if not compiles:
        (out + gradient.square().sum()).backward()
    gc.collect()
    assert len(made) == 1 and not operator._held


def opcheck(operator, *arguments):
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("reduce", REDUCERS)
def test_gspmm_passes_opcheck(g, leaf, op, reduce):
    spargo.gspmm(g, op, reduce, x := leaf(7, 2, 3), e := leaf(30, 2, 1))
    ops, key, operands = torch.ops.spargo, torch.from_numpy(g._key), spargo._graph._used(op, x, e)
    opcheck(ops.gspmm, key, 5, op, reduce, *operands)
    out, winners = ops.gspmm(key, 5, op, reduce, *operands), None
    if reduce in ("max", "min"):
        winners = ops.gspmm_with_winners(key, 5, op, reduce, *operands, False)[1]
        opcheck(ops.gspmm_with_winners, key, 5, op, reduce, *operands, False)
        opcheck(ops.gspmm_at_winners, key, 5, op, reduce, *operands, winners)
    slot = 1 if op == "copy_lhs" else 2
    opcheck(ops.message_backward, key, slot, op, "ue", reduce, leaf(*out.shape), *operands, winners)


@pytest.mark.parametrize("op", [*OPS, "dot"])
def test_gsddmm_passes_opcheck(g, leaf, op):
    spargo.gsddmm(g, op, x := leaf(7, 2, 3), z := leaf(5, 3, 2).mT)
    opcheck(torch.ops.spargo.gsddmm, torch.from_numpy(g._key), 30, op, "uv", *spargo._graph._used(op, x, z))


def test_the_other_operators_pass_opcheck(torch_kind, g, leaf):
    A, b, key = dominant(6, hermitian=False), leaf(6, 2), torch.from_numpy(g._key)
    weights, ops = spargo.edge_softmax(g, leaf(30, 2)).detach().requires_grad_(), torch.ops.spargo
    opcheck(ops.edge_softmax, key, 7, True, leaf(30, 2))
    opcheck(ops.edge_softmax_backward, key, 5, False, weights, leaf(30, 2))
    opcheck(ops.exact_doubles, torch_kind.dense(SRC))

    spargo.solve(A, b)
    values, indices, offsets = map(torch_kind.dense, (A.data, A.indices, A.indptr))
    for kind in "solution", "adjoint", "tangent":
        for matrix in (values.requires_grad_(), indices, offsets), (torch_kind.dense(A.toarray()), None, None):
            opcheck(ops.solve, torch.zeros(1), '[{"threads": null}, []]', kind, *matrix, b, None)
