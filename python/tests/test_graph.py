import copy
import pickle

import numpy as np
import pytest
from kinds import assert_close, random

import spargo

SRC, DST = np.random.default_rng(0).integers([[7], [4]], size=(2, 30))
OPS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "copy_lhs": lambda lhs, rhs: lhs,
    "copy_rhs": lambda lhs, rhs: rhs,
}


@pytest.fixture
def g(kind):
    """Its last destination has no edge."""
    return spargo.Graph(kind.dense(SRC), kind.dense(DST), num_src=7, num_dst=5, **kind.options)


@pytest.mark.parametrize("op", OPS)
def test_gspmm_reduces_the_messages(kind, g, op):
    x, e = random((7, 2, 3), "float32"), random((30, 2, 1), "float32", seed=1)
    messages = OPS[op](x[SRC], e)
    for reduce in "sum", "mean", "max", "min":
        rows = [getattr(np, reduce)(messages[DST == v], axis=0) for v in range(4)]
        out = spargo.gspmm(g, op, reduce, kind.dense(x), kind.dense(e))
        assert_close(kind.fetch(out), np.stack([*rows, 0 * rows[0]]), "float32")


def test_gsddmm_reads_its_targets(kind, g):
    x, e, z = random((7, 3)), random((30, 3)), random((5, 3), seed=1)
    dots = spargo.gsddmm(g, "dot", kind.dense(x), kind.dense(z))
    assert_close(kind.fetch(dots), (x[SRC] * z[DST]).sum(1, keepdims=True), "float64")
    assert_close(kind.fetch(spargo.gsddmm(g, "sub", kind.dense(z), kind.dense(e), "v", "e")), z[DST] - e)
    assert_close(kind.fetch(spargo.gsddmm(g, "copy_rhs", None, kind.dense(z))), z[DST])


@pytest.mark.parametrize(("left", "right"), [((), (2, 3)), ((2, 1, 4), (3, 1)), ((1,), ()), ((), ()), ((0,), (2, 1))])
def test_features_broadcast_from_their_last_axis(kind, g, left, right):
    x, z, shape = kind.dense(np.ones((7, *left))), kind.dense(np.ones((5, *right))), np.broadcast_shapes(left, right)
    assert_close(kind.fetch(spargo.gsddmm(g, "add", x, z)), np.full((30, *shape), 2.0))
    assert spargo.gsddmm(g, "dot", x, z).shape == (30, *shape[:-1], 1)[: 1 + len(shape)]


def test_edge_softmax_normalises_at_either_end(kind, g):
    scores = random((30, 2))
    for graph, end, ends in (g, "dst", DST), (g, "src", SRC), (g.reverse(), "dst", SRC):
        expected = np.exp(scores) / ((ends[:, None] == ends) @ np.exp(scores))
        assert_close(kind.fetch(spargo.edge_softmax(graph, kind.dense(scores), norm_by=end)), expected)


def test_features_are_promoted(kind, g):
    def result_type(*dtypes):
        x, e = (kind.dense(np.ones(rows, dtype)) for rows, dtype in zip((7, 30), dtypes, strict=True))
        out = kind.fetch(spargo.gspmm(g, "mul", "sum", x, e))
        assert np.array_equal(out, np.bincount(DST, minlength=5))
        return out.dtype

    assert result_type("float16", "float16") == "float16" and result_type("float16", "float32") == "float32"
    assert result_type("float32", "float64") == "float64" and result_type("int64", "bool").kind == "f"


def test_compressed_rows_and_copies_are_the_same_graph(kind, g):
    ids = np.argsort(DST, kind="stable")
    offsets, sources = np.searchsorted(DST[ids], range(6)).astype(np.int32), SRC[ids].astype(np.uint8)
    same = spargo.Graph.from_csr(kind.dense(offsets), kind.dense(sources), 7, edge_ids=kind.dense(ids))
    for graph in g, same, g.to("cpu"), copy.deepcopy(g):
        assert np.array_equal([kind.fetch(end) for end in graph.edges()], [SRC, DST])
    graph = pickle.loads(pickle.dumps(g))
    assert np.array_equal(graph.edges(), [SRC, DST]) and repr(graph) == repr(g)


def test_the_sizes_have_defaults(kind):
    g = spargo.Graph(kind.dense(SRC), kind.dense(DST))
    assert (g.num_src, g.num_dst, g.num_edges) == (7, 7, 30)
    assert spargo.Graph([], []).num_dst == 0 and spargo.Graph([0], [0], 9).num_dst == 9


def test_misuse_is_refused(kind, g):
    x, e = kind.dense(np.ones((7, 3))), kind.dense(np.ones((30, 2)))
    for call, words in [
        (lambda: spargo.gspmm(g, "mul", "sum", x, e), "do not broadcast"),
        (lambda: spargo.gspmm(g, "mul", "sum", x, None), "needs the right operand"),
        (lambda: spargo.gspmm(g, "copy_lhs", "sum", None, e), "needs an operand"),
        (lambda: spargo.gspmm(g, "copy_lhs", "sum", e, None), "a row for each of the 7 source nodes"),
        (lambda: spargo.gspmm(g, "copy_lhs", "median", x, None), "unknown reducer"),
        (lambda: spargo.gspmm(g, "pow", "sum", x, e), "unknown operator"),
        (lambda: spargo.gsddmm(g, "add", x, x, "u", "w"), "targets"),
        (lambda: spargo.edge_softmax(g, x), "30 edges"),
        (lambda: spargo.Graph(kind.dense(SRC), kind.dense(DST), 7, 3), "has the destination 3"),
        (lambda: spargo.Graph(kind.dense(-SRC), kind.dense(DST)), "has the source -"),
        (lambda: spargo.Graph(kind.dense(SRC), kind.dense(DST[1:])), "29 entries"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.gpu
def test_features_on_a_gpu_need_their_graph_there():
    for x in pytest.importorskip("torch").ones(1, device="cuda"), pytest.importorskip("cupy").ones(1):
        with pytest.raises(ValueError, match="cuda:0.*cpu.*`to`"):
            spargo.gspmm(spargo.Graph([0], [0]), "copy_lhs", "sum", x, None)
