"""The compiler, the tracers and the transforms."""

import gc
import sys
import threading
import types

import numpy as np
import pytest
from kinds import dominant, random
from test_graph import DST, SRC

import spargo

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx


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


def test_a_solve_compiles(torch_kind, leaf):
    def loss(A, b):
        return spargo.solve(A, b.sin(), rtol=1e-12, method="iterative").square().sum()

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True)
    for n in range(5, 9):
        matrix, b = dominant(n, hermitian=False), leaf(n)
        A = tuple(map(torch_kind.dense, (matrix.data, matrix.indices, matrix.indptr)))
        inputs = A[0].requires_grad_(), b
        torch.testing.assert_close(*(torch.autograd.grad(function(A, b), inputs) for function in (compiled, loss)))


def test_what_is_no_operator_runs_outside_the_compiled_graph(torch_kind, leaf):
    A, edges = dominant(7), torch_kind.dense(np.stack([SRC, DST]))
    f, samples = spargo.cholesky(A), random((9, 2))

    def work(x, edges):
        y = spargo.cholesky(x @ x.T + torch.eye(7, device=x.device)).solve(f.solve(x.sin())) + spargo.Solver(A).solve(x)
        y = spargo.Vecchia(bandwidth=1, lam=0).fit(samples).transform(spargo.solve(A, y, preconditioner=f))
        return spargo.gspmm(spargo.Graph(edges[0], edges[1], 7, 5), "copy_lhs", "sum", y + spargo.ilu0(A) @ x, None)

    torch.compiler.reset()
    compiled = torch.compile(work, backend="aot_eager")
    for inputs in (leaf(7, 2).detach(), edges), (leaf(7, 2).detach().cos(), edges.flip(1)[:, :20]):
        torch.testing.assert_close(compiled(*inputs), work(*inputs))


def both_operators(kind, g):
    matrix = dominant(7, hermitian=False)
    A = tuple(map(kind.dense, (matrix.data, matrix.indices, matrix.indptr)))
    return lambda x: x[:5] + attention(g, spargo.solve(A, x, rtol=1e-12), x[:5])


@pytest.mark.parametrize("transform", ["jvp", "grad", "hessian", "inference"])
def test_a_transform_may_be_compiled(torch_kind, g, leaf, transform):
    layer, x = both_operators(torch_kind, g), leaf(7, 2).detach()
    function = {
        "jvp": lambda x: torch.func.jvp(layer, (x,), (x.cos(),))[1],
        "grad": torch.func.grad(lambda x: layer(x).square().sum()),
        "hessian": torch.func.hessian(lambda x: layer(x).square().sum()),
        "inference": layer,
    }[transform]
    torch.compiler.reset()
    with torch.inference_mode(transform == "inference"):
        torch.testing.assert_close(torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x))


@pytest.mark.parametrize("leftover", [0.0, 5e-324, 1e-315, 1.7e308, np.inf, np.nan])
def test_a_function_may_be_linearized(torch_kind, g, leaf, leftover, monkeypatch):
    # PyTorch traces with a tangent from new_empty, which holds whatever was in its memory.
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda x, size, **options: x.new_full(size, leftover, **options))
    layer, x = both_operators(torch_kind, g), leaf(7, 2).detach()
    torch.testing.assert_close(torch.func.linearize(layer, x)[1](x.cos()), torch.func.jvp(layer, (x,), (x.cos(),))[1])


def test_autograd_may_be_compiled(torch_kind, g, leaf):
    layer, x = both_operators(torch_kind, g), leaf(7, 2)
    (expected,), loss = torch.autograd.grad(layer(x).sum(), x), layer(x).sum()
    torch.compiler.reset()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda loss: loss.backward(), backend="aot_eager")(loss)
    torch.testing.assert_close(x.grad, expected)


def test_the_options_of_a_compiled_solve_may_change(torch_kind, leaf):
    def solve(A, b, rtol):
        return spargo.solve(A, b, rtol=rtol, max_iterations=10 * b.shape[0], device=b.device)

    torch.compiler.reset()
    compiled = torch.compile(solve, fullgraph=True, dynamic=True, backend="aot_eager")
    for n, rtol in (5, 1e-3), (6, 1e-6), (7, 1e-12):
        inputs = torch_kind.dense(dominant(n, hermitian=False).toarray()), leaf(n), rtol
        assert torch.equal(compiled(*inputs), solve(*inputs))


def test_compiled_code_may_have_other_kinds_of_arrays(torch_kind, leaf):
    A, b, g = dominant(7), leaf(7), spargo.Graph(SRC, DST)
    torch.compiler.reset()
    for function in lambda x: spargo.solve(A, x), lambda x: spargo.gspmm(g, "copy_lhs", "sum", x):
        found = torch.compile(function, backend="aot_eager")(np.ones(7))
        assert type(found) is np.ndarray and np.array_equal(found, function(np.ones(7)))
    tensor = torch_kind.sparse(A)
    assert torch.equal(
        torch.compile(lambda b: spargo.solve(tensor, b), backend="aot_eager")(b), spargo.solve(tensor, b)
    )
    with torch.device("cpu"):
        assert type(spargo.solve(tensor, np.ones(7))) is np.ndarray


def test_compiling_is_not_upset_by_imports_on_another_thread():
    A, is_done = dominant(7), threading.Event()

    def import_all_the_time():
        while not is_done.wait(0.001):
            if sys.modules.pop("a_passing_module", None) is None:
                sys.modules["a_passing_module"] = np

    torch.compiler.reset()
    (thread := threading.Thread(target=import_all_the_time)).start()
    try:
        found = torch.compile(lambda x: spargo.solve(A, x), backend="aot_eager")(np.ones(7))
    finally:
        is_done.set()
        thread.join()
    assert np.allclose(A @ found, 1)


def test_a_half_imported_pytorch_does_not_stop_a_solve(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", types.ModuleType("torch"))
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)
    assert np.allclose(spargo.solve(2 * np.eye(2), np.ones(2), device="cpu"), 0.5)


def test_a_strict_export_has_the_values(torch_kind, g, leaf):
    layer, (first, second) = both_operators(torch_kind, g), leaf(2, 7, 2).detach()
    torch.testing.assert_close(torch.export.export(Layer(layer), (first,), strict=True).module()(second), layer(second))


class Layer(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


TRACERS = {
    "jit": lambda function, x: torch.jit.trace(function, x),
    "make_fx": lambda function, x: make_fx(function)(x),
    "pre_dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "export": lambda function, x: torch.export.export(Layer(function), (x,), strict=False).module(),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_call_never_becomes_a_constant(torch_kind, g, leaf, tracer):
    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    matrix, (first, second) = dominant(7), leaf(2, 7, 3).detach()
    A, f = tuple(map(torch_kind.dense, (matrix.data, matrix.indices, matrix.indptr))), spargo.cholesky(matrix)
    for function in (
        lambda x: attention(g, x, x[:5]),
        lambda b: spargo.solve(matrix, b),
        lambda b: spargo.solve((A[0] * b[0, 0].abs(), *A[1:]), b),
    ):
        torch.testing.assert_close(TRACERS[tracer](function, first)(second), function(second))
    for function in f.solve, spargo.Solver(matrix).solve, lambda x: spargo.Graph(x[:2].long().abs()).edges()[0]:
        with pytest.raises(RuntimeError, match="cannot be traced"):
            TRACERS[tracer](lambda x: function(x), first)  # noqa: B023


def test_a_traced_solve_has_its_derivatives_but_no_objects(leaf):
    A, b = dominant(7), leaf(7).detach()
    traced = make_fx(lambda b: spargo.solve(A, b))(b)
    for jacobian in torch.func.jacfwd, torch.func.jacrev:
        assert np.allclose(jacobian(traced)(b).cpu(), np.linalg.inv(A.toarray()))
    with pytest.raises(RuntimeError, match="cannot hold its preconditioner"):
        make_fx(lambda b: spargo.solve(A, b, preconditioner=lambda r: r))(b)(b)


def test_a_solve_that_is_recorded_fails_as_any_other(leaf):
    with pytest.raises(spargo.NoSolutionError) as failure:
        spargo.solve(np.ones((2, 2)), leaf(2))
    assert failure.value.x.shape == (2,)
    with pytest.raises(ValueError, match="right-hand side has 3"):
        spargo.solve(dominant(7), leaf(3))
    with pytest.raises(TypeError, match="tolerance"):
        spargo.solve(dominant(7), leaf(7), tolerance=1)


def test_a_graph_may_be_built_under_a_transform(torch_kind, leaf):
    edges, x = torch_kind.dense(np.stack([SRC, DST])), leaf(7).detach()
    gradient = torch.func.grad(lambda x: spargo.gspmm(spargo.Graph(edges + 0), "copy_lhs", "add", x).sum())(x)
    assert gradient.tolist() == np.bincount(SRC, minlength=7).tolist()


def test_a_key_that_outlives_its_graph_finds_no_other():
    key = torch.tensor(spargo.Graph([0], [0])._key)
    others = [spargo.Graph([0], [0]) for _ in range(100)]
    with pytest.raises(RuntimeError, match="graph is gone"):
        torch.ops.spargo.edge_softmax(key, 1, False, torch.ones(others[0].num_edges))


def test_a_graph_is_freed_with_its_last_user():
    from spargo._graph import graphs

    gc.collect()
    before, x = len(graphs), torch.ones(2, requires_grad=True)
    out = spargo.gspmm(spargo.Graph([0, 0], [0, 1]), "copy_lhs", "sum", x, None)
    assert len(graphs) == before + 1
    out.sum().backward()
    del out
    assert len(graphs) == before and x.grad.tolist() == [2, 0]


def test_what_has_no_gradient_says_so(g, leaf):
    x = leaf(7, 2)
    f, plain = spargo.cholesky(dominant(7)), x.detach()
    with pytest.raises(RuntimeError, match="detach"):
        spargo.ldl(x.T @ x)
    for transform in torch.func.jacrev, torch.func.jacfwd:
        with pytest.raises(NotImplementedError, match="no derivative"):
            transform(f.solve)(plain)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no derivative"):
        f.solve(torch.autograd.forward_ad.make_dual(plain, plain))
    with pytest.raises(RuntimeError, match="cannot be batched"):
        torch.vmap(f.solve)(plain.T)
    with pytest.raises(TypeError, match="symbolic_trace"):
        torch.fx.symbolic_trace(lambda x: spargo.gspmm(g, "copy_lhs", "sum", x))
    with torch.no_grad():
        assert spargo.cholesky(torch.nn.Parameter(x.T @ x)).L.shape == (2, 2)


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
def test_nothing_goes_through_the_host_and_nothing_waits():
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
    # The one copy brings the preconditioner's result into PyTorch's memory.
    assert [name.split()[1] for name in names if name.startswith("Memcpy")] == ["DtoD"]
