"""Tensors whose memory is not what it seems, their types, and who owns what."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import assert_close, dominant, random
from test_graph import DST, SRC

import spargo

torch = pytest.importorskip("torch")


class Wrapper(torch.Tensor):
    """A subclass without storage, as PyTorch Geometric's ``EdgeIndex`` is."""

    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, keywords=None):
        unwrapped = torch.utils._pytree.tree_map_only(cls, lambda x: x.inner, arguments)
        return operator(*unwrapped, **(keywords or {}))

    __torch_function__ = torch._C._disabled_torch_function_impl


def uses(kind):
    """Each kind of call that takes a matrix of 7 × 2."""
    A, g = kind.sparse(dominant(7)), spargo.Graph(kind.dense(SRC), kind.dense(DST), 7, 5)
    model = spargo.Vecchia(bandwidth=1, lam=0).fit(kind.dense(random((9, 2))))
    return [
        lambda x: spargo.gspmm(g, "copy_lhs", "sum", x, None),
        lambda x: spargo.solve(A, x),
        spargo.cholesky(A).solve,
        spargo.ilu0(A).solve,
        model.transform,
    ]


def test_a_tensor_without_storage_gives_its_values(torch_kind):
    x = torch_kind.dense(random((7, 2)))
    zeros = torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device)
    for use in uses(torch_kind):
        assert torch.equal(use(Wrapper(x)), use(x)) and torch.equal(
            use(x.as_subclass(type("T", (torch.Tensor,), {}))), use(x)
        )
        assert torch.equal(use(zeros), use(torch.zeros_like(x)))
    g = spargo.Graph(Wrapper(torch_kind.dense(np.stack([SRC, DST]))))
    assert [end.tolist() for end in g.edges()] == [SRC.tolist(), DST.tolist()]


def test_a_gradient_of_zeros_has_no_storage(torch_kind, leaf):
    for use in uses(torch_kind)[:2]:
        x = leaf(7, 2)
        use(x).sgn().sum().backward()
        assert not x.grad.any()


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_storage_that_was_shrunk_is_refused(torch_kind, kept_bytes):
    for use in uses(torch_kind):
        for x in torch_kind.dense(random((7, 2))).clone(), torch_kind.dense(random((2, 7))).clone().T:
            x.untyped_storage().resize_(kept_bytes)
            with pytest.raises(ValueError, match="freed or shrunk"):
                use(x)


def test_pytorch_geometric_gives_its_edge_index(torch_kind):
    geometric = pytest.importorskip("torch_geometric")
    edges, x = geometric.EdgeIndex(torch_kind.dense(np.stack([SRC, DST]))), torch_kind.dense(random((9, 3)))
    expected = geometric.nn.SimpleConv("add")(x, edges.as_tensor())
    for g in spargo.Graph(edges[0], edges[1], 9, 9), spargo.Graph(edges, num_nodes=9):
        torch.testing.assert_close(spargo.gspmm(g, "copy_lhs", "add", x), expected)


MOVES = {
    "rebound": lambda v: setattr(v, "data", v.clone()),
    "shared": lambda v: v.share_memory_(),
    "resized": lambda v: v.resize_(2 * len(v)),
    "freed": lambda v: v.untyped_storage().resize_(0),
    "overwritten": lambda v: v.zero_(),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_solver_owns_its_values(torch_kind, move):
    A = sp.diags_array([-1.0, 4, -2.0], offsets=[-1, 0, 1], shape=(50_000, 50_000), format="csr")
    values, indices, offsets = (torch_kind.dense(x).clone() for x in (A.data, A.indices, A.indptr))
    solver, m = spargo.Solver((values, indices, offsets)), spargo.ilu0((values, indices, offsets))
    borrower = spargo.Solver((values, indices, offsets), borrow=True)
    MOVES[move](values)
    litter = [torch.full((A.nnz,), np.nan, dtype=torch.float64, device=indices.device) for _ in range(4)]
    assert_close(A @ solver.solve(np.ones(50_000)), np.ones(50_000))
    assert_close(A.T @ m.rmatvec(np.ones(50_000)), np.ones(50_000))
    if move == "rebound":
        assert_close(A @ borrower.solve(np.ones(50_000)), np.ones(50_000))
    del litter


def test_a_solver_owns_the_values_of_any_library(kind):
    A, b = dominant(9), random(9)
    sparse, dense = kind.dense(A.data.copy()), kind.dense(A.toarray())
    solvers = [spargo.Solver(x, **kind.options) for x in ((sparse, *map(kind.dense, (A.indices, A.indptr))), dense)]
    solvers[1].refactor(dense)
    sparse *= 2
    dense *= 2
    for solver in solvers:
        assert_close(A @ solver.solve(b), b)


def test_every_result_is_allocated_by_the_callers_library(kind):
    A, b = kind.sparse(dominant(7)), kind.dense(random((7, 2)))
    g = spargo.Graph(kind.dense(SRC), kind.dense(DST), 7, 5, **kind.options)
    f, dense = spargo.cholesky(A, **kind.options), spargo.cholesky(kind.dense(np.eye(7)), **kind.options)
    model = spargo.Vecchia(bandwidth=1, lam=0, **kind.options).fit(b)
    results = [spargo.solve(A, b, **kind.options), f.solve(b), f.permutation, dense.L, dense.inverse(), *g.edges()]
    results += [spargo.ilu0(A, **kind.options).solve(b), spargo.gspmm(g, "copy_lhs", "sum", b), model.sample(2)]
    for x in results:
        if isinstance(x, torch.Tensor):
            assert x.untyped_storage().resizable()
        elif isinstance(x, np.ndarray):
            assert x.flags.owndata
        else:
            assert type(x.data.mem).__name__ == "PooledMemory"


@pytest.mark.gpu
def test_a_result_may_be_dropped_while_another_stream_reads_it():
    f, side = spargo.cholesky(spargo.gallery.matrix("plane-100"), device="cuda"), torch.cuda.Stream()
    b = torch.ones(10_000, dtype=torch.float64, device="cuda")
    expected, x = f.solve(b), f.solve(b)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        late = x.clone()
    x.record_stream(side)
    del x
    gc.collect()
    others = [f.solve(-b) for _ in range(4)]
    torch.cuda.synchronize()
    assert torch.equal(late, expected) and torch.equal(others[0], -expected)


def test_integers_keep_their_value(kind):
    g, odd = spargo.Graph(kind.dense([0]), kind.dense([0]), **kind.options), 2**24 + 1
    for dtype in "int32", "int64":
        large = kind.dense(np.array([[odd]], dtype))
        assert kind.fetch(spargo.gspmm(g, "copy_lhs", "max", large, None)).item() == odd
        assert kind.fetch(spargo.gsddmm(g, "sub", large, kind.dense(np.float32([[odd - 1]])))).item() == 1
    with pytest.raises(ValueError, match="2⁵³"):
        spargo.gspmm(g, "copy_lhs", "max", kind.dense(np.array([2**53 + 1])), None)


def test_an_array_beside_a_tensor_is_read_as_any_other(torch_kind):
    g, x = spargo.Graph(torch_kind.dense([0, 1]), torch_kind.dense([0, 0]), 2, 1), torch_kind.dense([1.0, 2.0])
    assert spargo.gspmm(g, "mul", "sum", x, np.ma.array([1.0, 100], mask=[0, 1])).isnan().all()
    for weights in np.array([4.0, 3])[::-1], np.array([3, 4], ">f8"), [3, 4], np.array([3.0, 4]):
        out = spargo.gspmm(g, "mul", "sum", x.requires_grad_(), weights)
        weights[0] = 0
        assert out.item() == 11 and torch.autograd.grad(out, x)[0].tolist() == [3, 4]
    assert spargo.gspmm(g, "mul", "sum", x.long(), [2.0**24 + 1, 0]).item() == 2**24 + 1
    assert spargo.gspmm(g, "mul", "sum", x.float(), [0.5, 1]).dtype == torch.float32
    with pytest.raises(TypeError, match="dense"):
        spargo.gspmm(g, "copy_lhs", "sum", x.detach().to_sparse())


def test_integer_weights_keep_the_type_of_the_features(g, leaf, torch_kind):
    out = spargo.gspmm(g, "mul", "sum", leaf(7, dtype="float32"), torch_kind.dense(np.arange(30)))
    assert out.dtype == torch.float32 and out.requires_grad


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("compiles", [False, True])
def test_autocast_lowers_no_operand(torch_kind, dtype, compiles):
    hub = spargo.Graph(torch_kind.dense(np.arange(9458)), torch_kind.dense(np.zeros(9458, int)), 9458, 1)
    pair = spargo.Graph(torch_kind.dense([0]), torch_kind.dense([1]))
    ones, places = torch_kind.dense(np.ones(9458, "f4")), torch_kind.dense(np.float32([100.2, 100]))

    def work(ones, places):
        total, degree = (spargo.gspmm(hub, "copy_lhs", "sum", x, None) for x in (ones * (1e5 / 9458), ones))
        return torch.cat([total, degree, spargo.gsddmm(pair, "sub", places, places)])

    torch.compiler.reset()
    with torch.autocast(torch_kind.device, dtype):
        found = (torch.compile(work, fullgraph=True, backend="aot_eager") if compiles else work)(ones, places)
    assert found.dtype == torch.float32 and found.tolist() == pytest.approx([1e5, 9458, 0.2], rel=1e-4)


@pytest.mark.parametrize("is_dense", [False, True])
def test_neither_autocast_nor_tf32_affects_a_solve(torch_kind, is_dense):
    A, b = 1.1 * spargo.gallery.matrix("plane-10").astype("f4"), torch_kind.dense(random((100, 16), "float32"))
    values = torch_kind.dense(A.toarray() if is_dense else A.data).requires_grad_()
    pattern = torch_kind.dense(A.indices), torch_kind.dense(A.indptr)

    def results():
        x = spargo.solve(values if is_dense else (values, *pattern), b)
        return x, *torch.autograd.grad(x, values, b), spargo.solve(torch_kind.dense(A.toarray()), b)

    expected = results()
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        with torch.autocast(torch_kind.device):
            assert all(map(torch.equal, results(), expected))
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
