"""Gradients, autocast and the compiler."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import dominant, random
from test_graph import DST, OPS, SRC

import spargo

torch = pytest.importorskip("torch")


@pytest.fixture
def g(torch_kind):
    return spargo.Graph(torch_kind.dense(SRC), torch_kind.dense(DST), 7, 5)


@pytest.fixture
def leaf(torch_kind):
    def make(*shape, dtype="float64"):
        values = random(shape, dtype, seed=shape[0])
        return torch_kind.dense(values + np.sign(values) / 2).requires_grad_()

    return make


def gradcheck(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=inputs[0].is_cuda)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_gspmm_has_its_gradients(g, leaf, op, reduce):
    x, e = leaf(7, 2, 3), leaf(30, 2, 1)
    gradcheck(lambda x, e: spargo.gspmm(g, op, reduce, x, e), x, e)
    if op in ("mul", "div"):
        gradcheck(lambda x: spargo.gspmm(g, op, reduce, x, e.detach()), x)
        gradcheck(lambda e: spargo.gspmm(g, op, reduce, x.detach(), e), e)


@pytest.mark.parametrize("op", [*OPS, "dot"])
def test_gsddmm_has_its_gradients(g, leaf, op):
    gradcheck(lambda x, z: spargo.gsddmm(g, op, x, z), leaf(7, 2, 3), leaf(5, 3))
    gradcheck(lambda e, x: spargo.gsddmm(g, op, e, x, "e", "u"), leaf(30, 2), leaf(7, 2))


def test_edge_softmax_has_its_gradient(g, leaf):
    gradcheck(lambda scores: spargo.edge_softmax(g, scores), leaf(30, 2))
    gradcheck(lambda scores: spargo.edge_softmax(g, scores, norm_by="src"), leaf(30, 2))


def test_the_operators_pass_opcheck(g, leaf):
    x, e, z, key = leaf(7, 2, 3), leaf(30, 2, 1), leaf(5, 2, 3), torch.from_numpy(g._key)
    weights, ops = spargo.edge_softmax(g, e).detach(), torch.ops.spargo
    for op, arguments in [
        (ops.gspmm, (5, "mul", "sum", x, e)),
        (ops.gspmm, (5, "add", "min", x, e)),
        (ops.gspmm_with_winners, (5, "copy_lhs", "max", x.mT, None, False)),
        (ops.gsddmm, (30, "dot", "uv", x, z)),
        (ops.edge_softmax, (True, e)),
        (ops.message_backward, (z.detach(), x.shape, 0, "mul", "ue", "sum", x.detach(), weights, None)),
        (ops.edge_softmax_backward, (False, weights, e.detach())),
    ]:
        assert set(torch.library.opcheck(op, (key, *arguments)).values()) == {"SUCCESS"}


def attention(g, x, z):
    weights = spargo.edge_softmax(g, spargo.gsddmm(g, "dot", x.sin(), z))
    return spargo.gspmm(g, "mul", "sum", x, weights) * spargo.gspmm(g, "copy_lhs", "max", x, None)


def test_the_whole_graph_compiles_and_takes_other_graphs(torch_kind, leaf):
    torch.compiler.reset()
    compiled = torch.compile(attention, fullgraph=True)
    for size in range(12):
        src, dst = map(torch_kind.dense, np.random.default_rng(size).integers(5, size=(2, 20 + size)))
        g, x, z = spargo.Graph(src, dst, 8 + size, 40 + size), leaf(8 + size, 2, 3), leaf(40 + size, 2, 3)
        outs = [function(g, x, z) for function in (compiled, attention)]
        del g
        gc.collect()
        torch.testing.assert_close(*outs)
        torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), (x, z)) for out in outs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("compiles", [False, True])
def test_autocast_lowers_the_precision(g, leaf, dtype, compiles):
    torch.compiler.reset()
    x, z = leaf(7, 2, 3, dtype="float32"), leaf(5, 2, 3, dtype="float32")
    function = torch.compile(attention, fullgraph=True, backend="aot_eager") if compiles else attention
    with torch.autocast(x.device.type, dtype):
        lowered = function(g, x, z)
    exact = attention(g, x, z)
    assert lowered.dtype == dtype
    torch.testing.assert_close(lowered.float(), exact, atol=0.1, rtol=0.05)
    gradients = (torch.autograd.grad(out.sum(), z) for out in (lowered, exact))
    torch.testing.assert_close(*gradients, atol=0.1, rtol=0.05)


def test_tracers_and_transforms_see_the_operators(g, leaf):
    from torch.fx.experimental.proxy_tensor import make_fx

    def layer(x):
        return spargo.gspmm(g, "copy_lhs", "mean", x, None)

    xs = leaf(2, 7, 3).detach()
    expected = torch.stack([layer(x) for x in xs])
    assert torch.equal(make_fx(layer)(xs[0])(xs[1]), expected[1]) and torch.equal(torch.vmap(layer)(xs), expected)
    for function in layer, lambda b: spargo.solve(dominant(7), b):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.func.jacfwd(function)(xs[0])
        with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
            function(torch.autograd.forward_ad.make_dual(xs[0], xs[1]))


def test_a_key_that_outlives_its_graph_finds_no_other():
    key = torch.tensor(spargo.Graph([0], [0])._key)
    others = [spargo.Graph([0], [0]) for _ in range(100)]
    with pytest.raises(RuntimeError, match="graph is gone"):
        torch.ops.spargo.edge_softmax(key, False, torch.ones(others[0].num_edges))


@pytest.mark.parametrize("options", [{}, {"atol": 1e-6}, {"method": "cg"}])
@pytest.mark.parametrize("rows", [[[2.0, 0], [1, 3]], [[2.0, 1], [1, 3]]])
def test_the_adjoint_solve_is_that_of_the_matrix_as_it_was(options, rows):
    A, b = sp.csr_array(rows), torch.ones(2, dtype=torch.float64, requires_grad=True)
    x = spargo.solve(A, b, **options)
    A.data *= 2
    (1e-9 * x.sum()).backward()
    assert np.allclose(1e9 * b.grad, np.linalg.solve(np.transpose(rows), [1, 1]))


def test_a_graph_is_freed_with_its_last_user():
    from spargo._graph import graphs

    gc.collect()
    before, x = len(graphs), torch.ones(2, requires_grad=True)
    out = spargo.gspmm(spargo.Graph([0, 0], [0, 1]), "copy_lhs", "sum", x, None)
    assert len(graphs) == before + 1
    out.sum().backward()
    assert len(graphs) == before and x.grad.tolist() == [2, 0]


def test_what_has_no_gradient_says_so(g, leaf):
    x = leaf(7, 2)
    (gradient,) = torch.autograd.grad(spargo.gspmm(g, "copy_lhs", "sum", x, None).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        gradient.sum().backward()
    with pytest.raises(RuntimeError, match="detach"):
        spargo.cholesky(x.T @ x)
    with pytest.raises(RuntimeError, match="only a sparse matrix"):
        spargo.solve(x.T @ x, x[0])
    with torch.no_grad():
        assert spargo.cholesky(torch.nn.Parameter(x.T @ x)).L.shape == (2, 2)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("hermitian", [True, False])
@pytest.mark.parametrize(("block_size", "columns", "transpose"), [(1, (), False), (2, (2,), False), (2, (), True)])
def test_a_solve_has_its_gradients(torch_kind, leaf, dtype, hermitian, block_size, columns, transpose):
    A = dominant(6, dtype, hermitian)
    A = A.tobsr((2, 2)) if block_size == 2 else A
    values, indices, offsets = map(torch_kind.dense, (A.data, A.indices, A.indptr))

    def solve(values, b):
        return spargo.solve((values, indices, offsets), b, rtol=1e-14, transpose=transpose)

    gradcheck(solve, values.requires_grad_(), leaf(6, *columns, dtype=dtype))


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_a_sparse_tensor_gets_the_gradient_of_its_entries(torch_kind, leaf, layout):
    matrix = dominant(8, hermitian=False)
    dense, b = torch_kind.dense(matrix.toarray()).requires_grad_(), leaf(8)
    A = getattr(dense.detach(), f"to_sparse_{layout}")().requires_grad_()
    expected = torch.autograd.grad(torch.linalg.solve(dense, b).square().sum(), (dense, b))
    found = torch.autograd.grad(spargo.solve(A, b, rtol=1e-12).square().sum(), (A, b))
    torch.testing.assert_close((found[0].to_dense(), found[1]), (expected[0] * (dense != 0), expected[1]))
    torch.testing.assert_close(torch.autograd.grad(spargo.solve(matrix, b).square().sum(), b)[0], expected[1])


@pytest.mark.gpu
def test_the_compiler_leaves_the_operators_out_of_its_cuda_graphs():
    g, compiled = (
        spargo.Graph(SRC, DST, 7, 5, device="cuda"),
        torch.compile(attention, fullgraph=True, mode="reduce-overhead"),
    )
    for _ in range(4):
        x, z = (torch.randn(rows, 2, 3, device="cuda", requires_grad=True) for rows in (7, 5))
        outs = [function(g, x, z) for function in (compiled, attention)]
        torch.testing.assert_close(*outs)
        torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), (x, z)) for out in outs))


@pytest.mark.gpu
def test_nothing_is_copied_and_nothing_waits():
    g = spargo.gallery.graph("arxiv-like-1000").to("cuda")
    x, b = torch.ones(1000, 64, device="cuda"), torch.ones(1000, dtype=torch.float64, device="cuda")
    A = spargo.gallery.matrix("cube-10")
    m = spargo.ilu0(tuple(torch.tensor(array, device="cuda") for array in (A.data, A.indices, A.indptr)))

    def work():
        return spargo.gspmm(g, "copy_lhs", "sum", x, None), m.solve(b)

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        work()
        torch.cuda.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            torch.cuda._sleep(1_000_000_000)
            work()
            assert not stream.query()
            torch.cuda.synchronize()
    names = [event.name for event in profile.events()]
    assert names and not any("memcpy" in name.lower() for name in names)
