//! Building graphs, and reading them.

use std::fs;

use spargo::{
    Device, Index, Result, Tensor, Vector, bf16, f16, gallery,
    graph::{
        Graph, Message, Op,
        Operand::{Edge, Source},
        Reduce,
    },
    io::{self, EdgeList, TensorFile},
};

use crate::{messages::*, support::*};

crate::tests! {
    Host: edge_lists_read_as_published, bad_edge_lists_are_refused, tensors_read_back, the_gallery_has_its_degrees;
    EachDevice: every_form_gives_the_same_graph, many_edges_are_sorted_stably, bad_indices_are_named;
    Gpu: weights_that_outgrow_the_cache_reach_their_edges;
    LargeGpu: huge_graphs_pass_2_to_the_31_edges;
}

fn indices<I: Index + TryFrom<i64>>(
    values: impl IntoIterator<Item = impl Into<i64>>,
    device: &Device,
) -> Vector<'static, I> {
    Vector::from(Vec::from_iter(values.into_iter().filter_map(|value| I::try_from(value.into()).ok())))
        .to(device)
        .unwrap()
}

fn assert_has_edges(graph: &Graph, edges: &Edges) -> Result<()> {
    let (sources, destinations) = graph.edges()?;
    assert_eq!([graph.num_sources(), graph.num_destinations()], edges.nodes);
    assert!([sources.to_vec()?, destinations.to_vec()?] == edges.ends);
    // Most nodes see a tie, which only the order of the ids settles.
    check_gspmm::<f32>(edges, graph, Op::CopyRhs, Reduce::Max, [&[], &[]])
}

fn every_form_gives_the_same_graph(device: &Device) -> Result<()> {
    fn check<I: Index + TryFrom<i64>>(device: &Device) -> Result<()> {
        let edges = Edges::random(1000, 4);
        let ([sources, destinations], [columns, rows]) = (edges.ends.clone(), edges.nodes);
        let graph = Graph::from_coo::<I>(
            columns,
            rows,
            &indices(sources.clone(), device),
            &indices(destinations.clone(), device),
        )?;
        assert_has_edges(&graph, &edges)?;
        assert_has_edges(&graph.to(&Device::cpu())?.to(device)?, &edges)?;
        assert_has_edges(
            &graph.reverse()?,
            &Edges { nodes: [rows, columns], ends: [destinations.clone(), sources.clone()] },
        )?;
        assert_has_edges(&graph.reverse()?.reverse()?, &edges)?;

        let mut ids = Vec::from_iter((0..1000u32).rev());
        ids.sort_by_key(|&e| destinations[e as usize]);
        let offsets = indices::<I>(
            (0..=rows as u32).map(|v| destinations.iter().filter(|&&it| it < v).count() as u32),
            device,
        );
        let neighbours = Vec::from_iter(ids.iter().map(|&e| sources[e as usize]));
        let by_rows = indices(neighbours.clone(), device);
        assert_has_edges(
            &Graph::from_csr(columns, &offsets, &by_rows, Some(&indices(ids, device)))?,
            &edges,
        )?;
        let [_, destinations] = edges.sorted().ends;
        let by_position = Edges { nodes: [columns, rows], ends: [neighbours, destinations] };
        assert_has_edges(&Graph::from_csr(columns, &offsets, &by_rows, None)?, &by_position)
    }
    [check::<i32>, check::<u32>, check::<i64>, check::<usize>].into_iter().try_for_each(|check| check(device))
}

/// The counts of nodes need one to three digits of the sort, and those of edges end a tile in every way.
fn many_edges_are_sorted_stably(device: &Device) -> Result<()> {
    let mut random = Random(8);
    for (nodes, len) in [(1, 33), (256, 4096), (257, 4097), (70_000, 8191), (65_536, 1_100_000)] {
        let ends = [(); 2]
            .map(|()| (0..len).map(|_| (nodes - 1 - random.below(nodes) * random.below(2)) as u32).collect());
        let edges = Edges { nodes: [nodes; 2], ends };
        assert_has_edges(&edges.graph(device)?, &edges)?;
    }
    Ok(())
}

fn bad_indices_are_named(device: &Device) -> Result<()> {
    let of = |values: &[i64]| indices::<i64>(values.iter().copied(), device);
    let coo = |sources, destinations| Graph::from_coo(2, 3, &of(sources), &of(destinations));
    assert_fails(coo(&[0, 2, 2], &[0, 0, 0]), "edge 1 has the source 2, but there are 2 source nodes");
    assert_fails(coo(&[0, 0], &[2, -1]), "edge 1 has the destination -1");
    assert_fails(coo(&[1 << 32], &[0]), "the source 4294967296");
    assert_fails(coo(&[0, 0], &[0]), "has 1 entry, but needs 2");
    assert_fails(Graph::from_coo(1 << 31, 1, &of(&[]), &of(&[])), "past the limit");
    let negative = indices::<i32>([0, -7], device);
    assert_fails(Graph::from_coo(1, 1, &negative, &negative), "edge 1 has the source -7");

    let csr = |offsets, ids: Option<&[i64]>| {
        Graph::from_csr(2, &of(offsets), &of(&[0, 1, 1]), ids.map(of).as_ref())
    };
    assert_fails(csr(&[], None), "no offsets");
    assert_fails(csr(&[0, 2], None), "from 0 to the 3 edges");
    assert_fails(csr(&[0, 2, 1, 3], None), "offset 2 is less");
    assert_fails(csr(&[0, 9, 3], None), "offset 1 is 9");
    assert_fails(csr(&[0, 3], Some(&[0, 3, 1])), "position 1 has the edge id 3");
    assert_fails(csr(&[0, 3], Some(&[0, 2, 2])), "no position has the edge id 1");
    assert_fails(Graph::from_csr(1, &of(&[0, 1]), &of(&[1]), None), "position 0 has the source 1");
    Ok(())
}

fn read(name: &str, text: &str, nodes: Option<usize>) -> Result<EdgeList> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    EdgeList::read(folder.path().join(name), nodes, &Default::default())
}

fn edge_lists_read_as_published() -> Result<()> {
    for (name, text) in [
        ("a.txt", "3 1\n0 2\n"),
        ("a.txt", "# Directed graph\r\n# Nodes: 4 Edges: 2\r\n# FromNodeId\tToNodeId\r\n3\t1\r\n0\t2\r\n"),
        ("a.csv", "\u{feff}id_1,id_2\n3,1\n\n0,2"),
        ("a.csv", "Target;Source\n1;3\n2;0\n"),
        ("a.txt", "# ToNodeId\tFromNodeId\n1\t3\n2\t0\n"),
        ("a.csv", "weight,dst,src\n0.5,1,3\n7,2,0\n"),
        ("a.csv", "Id;Source;Target;Type;Weight\n0;3;1;Directed;0,5\n1;0;2;;7\n"),
        ("a.csv", "user,item,timestamp\n3,1,1600000000\n0,2,1600000001\n"),
        ("a.tsv", "head\trelation\ttail\n3\t0\t1\n0\t0\t2\n"),
        ("a.csv", "Citations\n\n,0,1\n0,3,1\n1,0,2\n"),
        ("a.edgelist", "3 1 {}\n0 2 {} # last\n"),
        ("a.csv", ",src,dst\n0,3,1\n1,0,2\n"),
        ("a.edges", "% asym\n  3   1  0.5\n  0   2  7\n"),
        ("a.tsv", "3.0e+00\t1.0\n0\t2\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n4 4 2\n2 4 0.5\n3 1 7\n"),
    ] {
        let list = read(name, text, None)?;
        assert_eq!(
            (list.sources, list.destinations, list.num_sources),
            (vec![3, 0], vec![1, 2], 4),
            "{text}"
        );
        assert_eq!(list.weights, text.contains('7').then(|| vec![0.5, 7.0]));
    }
    for text in ["", "# nothing\n", "src,dst\n"] {
        let list = read("a.csv", text, Some(5))?;
        assert_eq!((list.sources.len(), list.num_destinations), (0, 5));
    }
    let folder = tempfile::tempdir().unwrap();
    for (shape, ids) in [([2, 3], vec![3, 0, 1, 1, 2, 1]), ([3, 2], vec![3, 1, 0, 2, 1, 1])] {
        io::write_indices(folder.path().join("a.npy"), &Tensor::new(&shape, ids)?)?;
        let list = EdgeList::read(folder.path().join("a.npy"), None, &Default::default())?;
        assert_eq!((list.sources, list.destinations), (vec![3, 0, 1], vec![1, 2, 1]));
    }
    Ok(())
}

fn bad_edge_lists_are_refused() -> Result<()> {
    for (text, nodes, words) in [
        ("# title\n0 1\n0 -1\n", None, "line 3: -1 is not a node's id"),
        ("2 1\n0.5 1\n", None, "line 2: 0.5 is not"),
        ("0 nan\n", None, "line 1: NaN is not"),
        ("0 1\n\n1 4\n", Some(4), "line 3: there is no node 4 among 4"),
        ("0 1\n2\n", None, "line 2"),
        ("0 1 inf\n", None, "line 1: this edge has no finite real weight"),
        ("0 1 0 1\n", None, "column 3 may be a weight"),
        ("ant bee\nbee cat\n", None, "no edge follows"),
        ("Not Found", None, "no edge follows"),
        ("o 1\n2 1\n", None, "line 1: this row may be names"),
        ("0 1\n2 1 5\n", None, "line 2: this row has 3 cells"),
        ("0 2000000000\n", None, "implausible"),
        ("0 3000000000\n", None, "past the limit"),
        ("0 1\n", Some(1 << 31), "past the limit"),
    ] {
        assert_fails(read("a.txt", text, nodes), words);
    }
    assert_fails(
        read("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n2 1 nan\n", None),
        "row 2, column 1",
    );
    Ok(())
}

fn tensors_read_back() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for (name, shape, bits) in [
        ("a.npy", &[2, 1, 3, 2][..], 16),
        ("a.csv", &[4, 3], 64),
        ("a.txt", &[12], 64),
        ("a.mtx", &[4, 3], 64),
    ] {
        let array = Array::coarse(shape[0], &shape[1..], &mut Random(1));
        io::write_tensor(path(name), &array.upload::<f16>(&Device::cpu())?)?;
        let file = TensorFile::read(path(name), &Default::default())?;
        assert_eq!(
            (file.tensor.shape(), file.bits, file.tensor.values().as_slice()?),
            (shape, bits, &array.values[..])
        );

        io::write_indices(path(name), &Tensor::new(shape, Vec::from_iter(-1..11))?)?;
        let ids = TensorFile::read(path(name), &Default::default())?.tensor.into_values().into_vec()?;
        assert!(ids.into_iter().eq((-1..11).map(f64::from)));
    }
    assert_fails(io::check_output(path("a.csv"), io::Output::Tensor(&[2, 3, 4])), "only .npy");
    Ok(())
}

/// The largest degree of the first is 13,461 in the peers' own draw from the same law.
fn the_gallery_has_its_degrees() -> Result<()> {
    let graph = gallery::graph("arxiv-like")?;
    assert_eq!((graph.num_sources(), graph.num_edges()), (169_343, 2_300_000));
    let ones = Tensor::new(&[169_343], vec![1.0; 169_343])?;
    let degrees = graph.gspmm(&Message::new(Op::CopyLhs, Source(&ones), None)?, Reduce::Sum)?;
    assert!((13_000.0..14_000.0).contains(&degrees.values().to_vec()?.into_iter().fold(0.0, f64::max)));

    let counts = gallery::matrix::<f64>("arxiv-like")?.apply(ones.values())?;
    assert_eq!(counts.as_slice()?, degrees.values().as_slice()?);

    let (sources, destinations) = gallery::graph("products-local-3000")?.edges()?;
    let distances = sources.as_slice()?.iter().zip(destinations.as_slice()?).map(|(u, v)| u.abs_diff(*v));
    assert_eq!(distances.map(|distance| distance.min(3000 - distance)).max(), Some(512));
    assert_fails(gallery::graph("arxiv"), "products-like");
    assert_fails(gallery::graph("reddit-like-999999999999"), "past the limit");
    Ok(())
}

/// So many take a detour on their way into the graph's order. The sums are whole numbers, and so exact.
fn weights_that_outgrow_the_cache_reach_their_edges(gpu: &Device) -> Result<()> {
    const NODES: usize = 100_003;
    const EDGES: usize = (24 << 20) + 77;
    fn sums<T: spargo::Feature>(graph: &Graph, weights: &Tensor<f32>) -> Result<Vec<f32>> {
        let weights = weights.cast::<T>()?.to(graph.device())?;
        let sums = graph.gspmm(&Message::new(Op::CopyRhs, None, Edge(&weights))?, Reduce::Sum)?;
        sums.to(&Device::cpu())?.cast::<f32>()?.into_values().into_vec()
    }
    let mut random = Random(1);
    let destinations = Vec::from_iter((0..EDGES).map(|_| random.below(NODES) as u32));
    let weights = Vec::from_iter((0..EDGES).map(|_| random.below(5) as f32 - 2.0));
    let mut expected = vec![0.0; NODES];
    destinations.iter().zip(&weights).for_each(|(&node, weight)| expected[node as usize] += weight);
    let (ends, weights) = (Vector::from(destinations).to(gpu)?, Tensor::new(&[EDGES], weights)?);
    let graph = Graph::from_coo(NODES, NODES, &ends, &ends)?;
    for sums in [sums::<bf16>, sums::<f32>, sums::<f64>] {
        assert!(sums(&graph, &weights)? == expected);
    }
    Ok(())
}

fn huge_graphs_pass_2_to_the_31_edges(device: &Device) -> Result<()> {
    const BLOCK: usize = 1 << 20;
    const EDGES: usize = (1 << 31) + BLOCK;
    fn repeated<T: spargo::Element>(
        value: impl Fn(usize) -> T,
        device: &Device,
    ) -> Result<Vector<'static, T>> {
        let (block, mut whole) =
            (Vector::from(Vec::from_iter((0..BLOCK).map(value))).to(device)?, Vector::zeros(EDGES, device)?);
        (0..EDGES)
            .step_by(BLOCK)
            .try_for_each(|first| whole.slice_mut(first..first + BLOCK)?.copy_from(&block))?;
        Ok(whole)
    }
    // Edge e leaves node e mod 1024. The first 2³⁰ enter node 0, and each further block the next node.
    let offsets =
        indices::<u32>([0].into_iter().chain((1024..=2049).map(|block| block * BLOCK as i64)), device);
    let graph = Graph::from_csr(1024, &offsets, &repeated(|e| e as u32 % 1024, device)?, None)?;
    let ones = |nodes| Tensor::new(&[nodes], vec![1f32; nodes])?.to(device);
    let (x, mut slopes) = (ones(1024)?, ones(1024)?);
    let message = Message::new(Op::CopyLhs, Source(&x), None)?;
    let degrees = graph.gspmm(&message, Reduce::Sum)?.values().to_vec()?;
    assert_eq!(degrees, [vec![(1 << 30) as f32], vec![BLOCK as f32; 1025]].concat());
    graph.gspmm_backward_into(&message, Reduce::Sum, &ones(1026)?, Some(&mut slopes), None)?;
    assert_eq!(slopes.values().to_vec()?, [(EDGES / 1024) as f32; 1024]);

    let mut w = Tensor::new(&[EDGES], repeated(|_| bf16::ZERO, device)?)?;
    w.values_mut().slice_mut(EDGES - 2..EDGES - 1)?.copy_from(&vec![bf16::from_f32(200.0)].into())?;
    let message = Message::new(Op::CopyRhs, None, Edge(&w))?;
    for (graph, winner) in [(&graph, 1025), (&graph.reverse()?, 1022)] {
        let shape = [graph.num_destinations()];
        let (mut out, mut ids) = (Tensor::zeros(&shape, device)?, Tensor::<i64>::zeros(&shape, device)?);
        graph.gspmm_with_winners_into(&message, Reduce::Max, &mut out, None, Some(&mut ids))?;
        assert_eq!(ids.values().to_vec()?[winner], EDGES as i64 - 2);
        let mut narrow = Tensor::<i32>::zeros(&shape, device)?;
        assert_fails(
            graph.gspmm_with_winners_into(&message, Reduce::Max, &mut out, None, Some(&mut narrow)),
            "64 bits",
        );
    }
    let weights = graph.edge_softmax(&w)?;
    assert_eq!(weights.values().slice(EDGES - 2..EDGES)?.to_vec()?, [bf16::ONE, bf16::ZERO]);
    assert_eq!(weights.values().slice(0..1)?.to_vec()?, [bf16::from_f32(0.5f32.powi(30))]);
    Ok(())
}
