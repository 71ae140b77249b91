//! SpMM, SDDMM, the softmax and their gradients.

use spargo::{
    Device, Feature, Result, Tensor, Vector, bf16, f16, gallery,
    graph::{
        Graph, Message, Op,
        Operand::{Destination, Edge, Source},
        Reduce,
    },
    with_threads,
};

use crate::{messages::*, support::*};

crate::tests! {
    Host: every_width_agrees_with_its_definition;
    EachDevice: gspmm_agrees_with_its_definition, gsddmm_agrees_with_its_definition, softmax_agrees_with_its_definition,
        gradients_agree_with_finite_differences, narrow_types_have_the_same_gradients, special_values_are_kept,
        long_sums_stay_accurate, nothing_is_an_input_like_any_other, unaligned_arrays_and_wide_winners_work,
        large_outputs_are_whole, the_bits_are_the_same_every_time, bad_operands_are_named;
    Gpu: huge_messages_are_never_stored;
    LargeGpu: huge_features_pass_2_to_the_31;
}

/// So many that each device cuts the rows of the hubs into parts.
const EDGES: usize = 700;

const PLACES: [At; 3] = [At::Source, At::Edge, At::Destination];

/// A generic function for each type of feature.
macro_rules! each_type {
    ($function:ident) => {
        [$function::<f32>, $function::<f64>, $function::<f16>, $function::<bf16>]
    };
}

/// Runs a check for each pair of shapes at once, on a graph whose edges are in order for every other one.
fn for_each_shape(device: &Device, check: impl Fn(usize, &Edges, &Graph) -> Result<()> + Sync) -> Result<()> {
    concurrently(0..SHAPES.len(), |s| {
        let edges = Edges::random(EDGES, s as u64);
        let edges = if s % 2 == 1 { edges.sorted() } else { edges };
        check(s, &edges, &edges.graph(device)?)
    })
}

fn gspmm_agrees_with_its_definition(device: &Device) -> Result<()> {
    for_each_shape(device, |s, edges, graph| {
        // A GPU compiles a kernel for each case, so there the types other than f32 take turns.
        for k in 0..OPS.len() * REDUCERS.len() {
            for (t, check) in each_type!(check_gspmm).into_iter().enumerate() {
                if t == 0 || device.cuda_ordinal().is_none() || (k + s / 2) % 3 == t - 1 {
                    check(edges, graph, OPS[k / 4], REDUCERS[k % 4], SHAPES[s])?;
                }
            }
        }
        let places = [PLACES[s % 3], PLACES[s / 3 % 3]];
        edges.recipe(OPS[s % 4], places, SHAPES[s]).check_reduced::<f32>(edges, graph, REDUCERS[s / 3 % 4])
    })
}

fn gsddmm_agrees_with_its_definition(device: &Device) -> Result<()> {
    fn check<T: Feature>(edges: &Edges, graph: &Graph, recipe: &Recipe) -> Result<()> {
        let expected = edges.gsddmm(recipe);
        let mut out = poisoned::<T>(&expected.shape, graph.device())?;
        recipe.with(graph.device(), |message| graph.gsddmm_into(message, &mut out))?;
        expected.assert_matches(&out, recipe.describe());
        Ok(())
    }
    for_each_shape(device, |s, edges, graph| {
        for (k, op) in OPS.into_iter().chain([Op::Dot; 4]).enumerate() {
            let places = [PLACES[(k + s) % 3], PLACES[(k + s) / 3 % 3]];
            each_type!(check)[(k + s) % 4](edges, graph, &edges.recipe(op, places, SHAPES[s]))?;
        }
        Ok(())
    })
}

/// The CPU has loops for a few widths and heads, which the others fill in part or overlap.
fn every_width_agrees_with_its_definition() -> Result<()> {
    let plain = (1..=18).chain([31, 32, 33, 63, 64, 65, 130]).map(|width| [1, width]);
    let heads = [2, 3, 4, 8, 16].into_iter().flat_map(|depth| [3, 4, 5, 8].map(|heads| [heads, depth]));
    concurrently(plain.chain(heads).zip(0..), |(features, seed)| {
        let edges = Edges::random(EDGES, seed);
        let edges = if seed % 3 == 0 { edges.sorted() } else { edges };
        let (graph, features, weights) = (edges.graph(&Device::cpu())?, &features[..], &[features[0], 1][..]);
        check_softmax::<f32>(&edges, &graph, features)?;
        for shapes in [[features; 2], [features, weights]] {
            for (op, reduce) in OPS.into_iter().flat_map(|op| REDUCERS.map(|reduce| (op, reduce))) {
                check_gspmm::<f32>(&edges, &graph, op, reduce, shapes)?;
            }
            for op in OPS.into_iter().chain((shapes[0] == shapes[1]).then_some(Op::Dot)) {
                let recipe = edges.recipe(op, [At::Destination, At::Source], shapes);
                let found = recipe.with::<f32, _>(graph.device(), |message| graph.gsddmm(message))?;
                edges.gsddmm(&recipe).assert_matches(&found, recipe.describe());
            }
            for (op, reduce) in [Op::Mul, Op::CopyLhs].into_iter().flat_map(|op| REDUCERS.map(|it| (op, it)))
            {
                check_gradients(
                    &edges,
                    &graph,
                    edges.recipe(op, [At::Source, At::Edge], shapes),
                    Some(reduce),
                )?;
            }
        }
        Ok(())
    })
}

fn softmax_agrees_with_its_definition(device: &Device) -> Result<()> {
    for_each_shape(device, |s, edges, graph| {
        each_type!(check_softmax).into_iter().try_for_each(|check| check(edges, graph, SHAPES[s][0]))
    })
}

/// The gradients of the operands that are used, from that of SpMM or else of SDDMM.
fn gradients<T: Feature>(
    graph: &Graph,
    recipe: &Recipe,
    reduce: Option<Reduce>,
    given: &Array,
) -> Result<[Option<Tensor<'static, T>>; 2]> {
    let (device, unused) = (graph.device(), [Op::CopyRhs, Op::CopyLhs]);
    let given = given.upload::<T>(device)?;
    let [mut lhs, mut rhs] =
        [0, 1].map(|k| (recipe.0 != unused[k]).then(|| poisoned(&recipe.1[k].1.shape, device).unwrap()));
    recipe.with(device, |message| match reduce {
        Some(reduce) => graph.gspmm_backward_into(message, reduce, &given, lhs.as_mut(), rhs.as_mut()),
        None => graph.gsddmm_backward_into(message, &given, lhs.as_mut(), rhs.as_mut()),
    })?;
    Ok([lhs, rhs])
}

/// Compares a gradient with a central difference of `⟨given, function(point)⟩`, along a random direction.
#[track_caller]
fn assert_is_slope(
    gradient: &Tensor<f64>,
    point: &Array,
    given: &Array,
    function: impl Fn(Array) -> Array,
    context: &str,
) {
    const STEP: f64 = 1e-7;
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let direction = Random(11).vector(point.values.len());
    let [after, before] = [STEP, -STEP].map(|step| {
        let values = point.values.iter().zip(&direction).map(|(x, d)| x + step * d).collect();
        function(Array { values, shape: point.shape.clone() }).values
    });
    let change: Vec<_> =
        after.iter().zip(before).map(|(after, before)| (after - before) / (2.0 * STEP)).collect();
    let (expected, found) =
        (dot(&change, &given.values), dot(&gradient.values().to_vec().unwrap(), &direction));
    assert!((found - expected).abs() <= 1e-5 * (1.0 + expected.abs()), "{context}: {found}, not {expected}");
}

/// For one pair of shapes, each operator with a reducer, and each on the edges.
fn differentiated(s: usize, edges: &Edges) -> impl Iterator<Item = (Recipe, Option<Reduce>)> {
    let reduced =
        (0..OPS.len()).map(move |k| (OPS[k], [At::Source, At::Edge], Some(REDUCERS[(k + s + s / 4) % 4])));
    let on_edges = OPS
        .into_iter()
        .chain([Op::Dot])
        .zip(s..)
        .map(|(op, k)| (op, [PLACES[k % 3], PLACES[k / 3 % 3]], None));
    let between_nodes = (OPS[s % 4], [At::Destination, At::Source], Some(REDUCERS[s / 3 % 4]));
    reduced
        .chain(on_edges)
        .chain([between_nodes])
        .map(move |(op, places, reduce)| (edges.recipe(op, places, SHAPES[s]), reduce))
}

fn forward(edges: &Edges, recipe: &Recipe, reduce: Option<Reduce>) -> Array {
    let messages = edges.gsddmm(recipe);
    reduce.map_or_else(|| messages.clone(), |reduce| edges.reduce(&messages, reduce).0)
}

fn like(array: &Array, seed: u64) -> Array {
    Array::coarse(array.shape[0], &array.shape[1..], &mut Random(seed))
}

fn check_gradients(edges: &Edges, graph: &Graph, mut recipe: Recipe, reduce: Option<Reduce>) -> Result<()> {
    // A maximum has no slope at a tie.
    let mut random = Random(5);
    recipe.1.iter_mut().flat_map(|operand| &mut operand.1.values).for_each(|x| *x += random.signed() / 16.0);
    let given = like(&forward(edges, &recipe, reduce), 9);
    for (side, gradient) in gradients::<f64>(graph, &recipe, reduce, &given)?.iter().enumerate() {
        let Some(gradient) = gradient else { continue };
        let function = |point| {
            let mut moved = recipe.clone();
            moved.1[side].1 = point;
            forward(edges, &moved, reduce)
        };
        let context = format!("side {side} of {reduce:?} of {}", recipe.describe());
        assert_is_slope(gradient, &recipe.1[side].1, &given, function, &context);
    }
    Ok(())
}

fn gradients_agree_with_finite_differences(device: &Device) -> Result<()> {
    for_each_shape(device, |s, edges, graph| {
        differentiated(s, edges)
            .try_for_each(|(recipe, reduce)| check_gradients(edges, graph, recipe, reduce))?;
        let scores = Array::coarse(edges.len(), SHAPES[s][1], &mut Random(5));
        let (given, mut gradient) = (like(&scores, 9), poisoned(&scores.shape, device)?);
        graph.edge_softmax_backward_into(
            &graph.edge_softmax(&scores.upload(device)?)?,
            &given.upload(device)?,
            &mut gradient,
        )?;
        assert_is_slope(&gradient, &scores, &given, |scores| edges.softmax(&scores), "softmax");
        Ok(())
    })
}

fn narrow_types_have_the_same_gradients(device: &Device) -> Result<()> {
    fn check<T: Feature>(
        edges: &Edges,
        graph: &Graph,
        recipe: &Recipe,
        reduce: Option<Reduce>,
    ) -> Result<()> {
        let given = like(&forward(edges, recipe, reduce), 9);
        let expected = gradients::<f64>(&graph.to(&Device::cpu())?, recipe, reduce, &given)?;
        for (expected, found) in
            expected.iter().flatten().zip(gradients::<T>(graph, recipe, reduce, &given)?.iter().flatten())
        {
            Array::of(expected)?.assert_matches(found, (reduce, recipe.describe()));
        }
        Ok(())
    }
    for_each_shape(device, |s, edges, graph| {
        let checks = [check::<f32>, check::<f16>, check::<bf16>];
        // Quotients cancel in long sums, by more than the comparison allows for.
        let cases =
            differentiated(s, edges).zip(s..).filter(|((recipe, _), k)| k % 2 == 0 && recipe.0 != Op::Div);
        cases
            .into_iter()
            .try_for_each(|((recipe, reduce), k)| checks[k / 2 % 3](edges, graph, &recipe, reduce))
    })
}

fn special_values_are_kept(device: &Device) -> Result<()> {
    const INFINITY: f64 = f64::INFINITY;
    let edges = Edges::random(EDGES, 1);
    let graph = edges.graph(device)?;
    // Each column has its own special value, in every edge or in a few. A weight then meets no infinity with a zero.
    concurrently(REDUCERS, |reduce| {
        for (op, side) in [(Op::CopyRhs, 1), (Op::Mul, 0)] {
            let shapes: [&[usize]; 2] = if side == 0 { [&[8], &[]] } else { [&[], &[8]] };
            let mut recipe = edges.recipe(op, [At::Source, At::Edge], shapes);
            for (k, x) in
                recipe.1[side].1.values.iter_mut().enumerate().filter(|(k, _)| k % 8 < 4 || k / 8 % 11 == 3)
            {
                *x = [INFINITY, -INFINITY, f64::NAN, 0.0f64.copysign(*x)][k % 4];
            }
            recipe.check_reduced::<f32>(&edges, &graph, reduce)?;
            recipe.check_reduced::<bf16>(&edges, &graph, reduce)?;
        }
        Ok(())
    })?;

    let graph = Edges { nodes: [2, 5], ends: [vec![0, 1, 0, 1, 0, 1, 0, 1], vec![0, 0, 1, 1, 2, 2, 3, 3]] }
        .graph(device)?;
    let list = |values: &[f64]| Array { shape: vec![values.len()], values: values.to_vec() };
    let scores = list(&[-INFINITY, 1e4, -INFINITY, -INFINITY, INFINITY, INFINITY, f64::NAN, 1.0])
        .upload::<f32>(device)?;
    list(&[0.0, 1.0, 0.0, 0.0, 0.5, 0.5, f64::NAN, f64::NAN])
        .assert_matches(&graph.edge_softmax(&scores)?, "softmax");

    // A loser's infinity, and the gradient of a node with no edge, reach nothing.
    let recipe = Recipe(Op::Mul, [(At::Source, list(&[-INFINITY, 2.0])), (At::Edge, list(&[1.0; 8]))]);
    let [lhs, rhs] =
        gradients::<f32>(&graph, &recipe, Some(Reduce::Max), &list(&[1.0, 1.0, 1.0, 1.0, f64::NAN]))?;
    list(&[0.0, 4.0]).assert_matches(&lhs.unwrap(), "lhs");
    list(&[0.0, 2.0].repeat(4)).assert_matches(&rhs.unwrap(), "rhs");

    // The first of equal zeros wins, whichever part of its row it is in.
    let graph = Edges { nodes: [1, 1], ends: [vec![0; 5000], vec![0; 5000]] }.graph(device)?;
    let zeros = list(&[vec![-1.0; 100], vec![-0.0], vec![0.0; 4899]].concat()).upload::<f32>(device)?;
    let largest = graph.gspmm(&Message::new(Op::CopyRhs, None, Edge(&zeros))?, Reduce::Max)?;
    assert_eq!(largest.values().to_vec()?[0].to_bits(), (-0f32).to_bits());
    Ok(())
}

fn long_sums_stay_accurate(device: &Device) -> Result<()> {
    let graph = Edges { nodes: [1, 1], ends: [vec![0; 5000], vec![0; 5000]] }.graph(device)?;
    let x = Tensor::new(&[1], vec![f16::ONE])?.to(device)?;
    let message = Message::new(Op::CopyLhs, Source(&x), None)?;
    assert_eq!(graph.gspmm(&message, Reduce::Sum)?.values().to_vec()?, [f16::from_f32(5000.0)]);
    // The sum is past the range of f16, but the mean is not.
    let x = Tensor::new(&[1], vec![f16::MAX])?.to(device)?;
    let message = Message::new(Op::CopyLhs, Source(&x), None)?;
    assert_eq!(graph.gspmm(&message, Reduce::Mean)?.values().to_vec()?, [f16::MAX]);

    // Added one by one in f32, these would be off by 1%.
    let graph = Edges { nodes: [1, 1], ends: [vec![0; 1 << 20], vec![0; 1 << 20]] }.graph(device)?;
    let x = Tensor::new(&[1], vec![0.1f32])?.to(device)?;
    let mean =
        graph.gspmm(&Message::new(Op::CopyLhs, Source(&x), None)?, Reduce::Mean)?.values().to_vec()?[0];
    assert!((mean - 0.1).abs() < 2e-6, "{mean}");
    Ok(())
}

fn nothing_is_an_input_like_any_other(device: &Device) -> Result<()> {
    let without_edges =
        [[0, 0], [3, 0], [0, 3], [2, 3]].map(|nodes| (Edges { nodes, ends: [vec![], vec![]] }, &[2][..]));
    for (edges, features) in
        without_edges.into_iter().chain([(Edges::random(50, 1), &[0][..]), (Edges::random(50, 1), &[2, 0])])
    {
        let (graph, recipe) =
            (edges.graph(device)?, edges.recipe(Op::Mul, [At::Source, At::Edge], [features, &[]]));
        for reduce in [Some(Reduce::Mean), Some(Reduce::Max), None] {
            reduce.map_or(Ok(()), |reduce| recipe.check_reduced::<f32>(&edges, &graph, reduce))?;
            let given = like(&forward(&edges, &recipe, reduce), 1);
            for gradient in gradients::<f32>(&graph, &recipe, reduce, &given)?.iter().flatten() {
                assert!(gradient.values().to_vec()?.iter().all(|&slope| slope == 0.0));
            }
        }
        check_softmax::<f32>(&edges, &graph, features)?;
        let dots = Recipe(Op::Dot, recipe.1).with::<f32, _>(device, |message| graph.gsddmm(message))?;
        assert_eq!(dots.values().to_vec()?, vec![0.0; edges.len() * features.len()]);
    }
    Ok(())
}

fn unaligned_arrays_and_wide_winners_work(device: &Device) -> Result<()> {
    let edges = Edges::random(EDGES, 2);
    let (graph, recipe) =
        (edges.graph(device)?, edges.recipe(Op::CopyLhs, [At::Source, At::Edge], [&[16], &[]]));
    let ((expected, winners), x) = (edges.reduce(&edges.gsddmm(&recipe), Reduce::Max), &recipe.1[0].1);
    let ([slopes, _], len) =
        (gradients::<f64>(&graph, &recipe, Some(Reduce::Max), &expected)?, winners.len());
    for [x_from, out_from, ids_from] in [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 1]] {
        let padded =
            upload(&Vec::from_iter([0.0; 4].iter().take(x_from).chain(&x.values).map(|&x| x as f32)), device);
        let (mut out, mut ids) =
            (Vector::zeros(len + out_from, device)?, Vector::<i64>::zeros(len + ids_from, device)?);
        let x = Tensor::new(&x.shape, padded.slice(x_from..padded.len())?)?;
        let mut out = Tensor::new(&expected.shape, out.slice_mut(out_from..out_from + len)?)?;
        let mut ids = Tensor::new(&expected.shape, ids.slice_mut(ids_from..ids_from + len)?)?;
        let (message, mut found) =
            (Message::new(Op::CopyLhs, Source(&x), None)?, poisoned(x.shape(), device)?);
        graph.gspmm_with_winners_into(&message, Reduce::Max, &mut out, None, Some(&mut ids))?;
        expected.assert_matches(&out, "with winners");
        assert_eq!(ids.values().to_vec()?, winners);
        expected.assert_matches(&graph.gspmm(&message, Reduce::Max)?, "without");
        graph.gspmm_backward_with_winners_into(&message, &ids, &out, Some(&mut found), None)?;
        Array::of(slopes.as_ref().unwrap())?.assert_matches(&found, "backward");
    }
    Ok(())
}

/// The CPU writes an output of this size past its caches.
fn large_outputs_are_whole(device: &Device) -> Result<()> {
    let edges = Edges { nodes: [37, 33_000], ..Edges::random(EDGES, 3) };
    let graph = edges.graph(device)?;
    check_gspmm::<f32>(&edges, &graph, Op::Mul, Reduce::Mean, [&[64], &[]])?;
    check_gspmm::<bf16>(&edges, &graph, Op::CopyLhs, Reduce::Sum, [&[128], &[]])
}

fn the_bits_are_the_same_every_time(device: &Device) -> Result<()> {
    let (host, mut random) = (gallery::graph("arxiv-like-5000")?, Random(1));
    let x = Array::new(5000, &[4, 6], || random.signed()).upload::<f32>(device)?;
    let layer = || -> Result<_> {
        let graph = host.to(device)?;
        let weights =
            graph.edge_softmax(&graph.gsddmm(&Message::new(Op::Dot, Source(&x), Destination(&x))?)?)?;
        let message = Message::new(Op::Mul, Source(&x), Edge(&weights))?;
        let out = graph.gspmm(&message, Reduce::Sum)?;
        let (mut lhs, mut rhs) = (poisoned(x.shape(), device)?, poisoned(weights.shape(), device)?);
        graph.gspmm_backward_into(&message, Reduce::Sum, &out, Some(&mut lhs), Some(&mut rhs))?;
        [out, lhs, rhs].iter().map(|tensor| Ok(bits(&Array::of(tensor)?.values))).collect::<Result<Vec<_>>>()
    };
    let first = layer()?;
    for threads in [1, 2, 5] {
        assert!(with_threads(threads, layer)?? == first);
    }
    Ok(())
}

fn bad_operands_are_named(device: &Device) -> Result<()> {
    let graph = Edges::random(10, 1).graph(device)?;
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(shape, device).unwrap();
    let (x, w, mut out) = (zeros(&[37, 3, 4]), zeros(&[10, 5]), zeros(&[45, 3, 4]));
    let copy = |operand| Message::new(Op::CopyLhs, operand, None).unwrap();
    assert_fails(Message::new(Op::Add, Source(&x), Edge(&w)), "(37, 3, 4) and (10, 5) do not broadcast");
    assert_fails(Message::new(Op::Mul, Source(&x), None), "mul needs the right operand");
    assert_fails(
        graph.gspmm(&copy(Destination(&x)), Reduce::Sum),
        "(37, 3, 4), but needs a row for each of the 45 destination",
    );
    assert_fails(
        graph.gsddmm(&Message::new(Op::CopyRhs, None, Edge(&zeros(&[])))?),
        "the right operand has the shape ()",
    );
    assert_fails(graph.edge_softmax(&x), "each of the 10 edges");
    assert_fails(
        graph.gspmm(&Message::new(Op::Dot, Source(&x), Source(&x))?, Reduce::Sum),
        "dot is an operator of gsddmm",
    );
    assert_fails(
        graph.gspmm_into(&copy(Edge(&w)), Reduce::Sum, &mut out),
        "(45, 3, 4), but (45, 5) is needed",
    );
    assert_fails(
        graph.gspmm_with_winners_into::<_, i32>(&copy(Source(&x)), Reduce::Sum, &mut out, None, None),
        "no winners",
    );
    assert_fails(
        graph.gspmm_backward_into(&copy(Source(&x)), Reduce::Sum, &x, None, None),
        "the gradient has the shape",
    );
    assert_fails(
        graph.gspmm_backward_into(&copy(Source(&x)), Reduce::Sum, &out, None, Some(&mut zeros(&[10]))),
        "does not use",
    );
    let [tall, wide] = [[0, 1 << 20, 1], [0, 1, 1 << 20]].map(|shape| zeros(&shape));
    assert_fails(Message::new(Op::Add, Edge(&tall), Edge(&wide)), "past the limit");
    assert_fails(
        Tensor::new(&[1], vec![1e5])?.cast::<f16>(),
        "element 0 is 100000.0, which is too large for f16",
    );
    if device.cuda_ordinal().is_some() {
        assert_fails(
            graph.gsddmm(&Message::new(Op::CopyLhs, Source(&x.to(&Device::cpu())?), None)?),
            "is on cpu",
        );
    }
    Ok(())
}

/// The messages would take 100 GB, which is more than an H100 has.
fn huge_messages_are_never_stored(device: &Device) -> Result<()> {
    let (graph, features) = (gallery::graph("reddit-like-10000")?.to(device)?, [10_000, 5120]);
    let (x, w) = (
        Tensor::new(&features, vec![1f32; 51_200_000])?.to(device)?,
        Tensor::zeros(&[graph.num_edges()], device)?,
    );
    let (message, mut slopes) = (Message::new(Op::Add, Source(&x), Edge(&w))?, w.to(device)?);
    let mut out = graph.gspmm(&message, Reduce::Mean)?;
    graph.gspmm_backward_into(&message, Reduce::Sum, &x, Some(&mut out), Some(&mut slopes))?;
    assert!(slopes.values().to_vec()?.iter().all(|&slope| slope == 5120.0));
    Ok(())
}

fn huge_features_pass_2_to_the_31(device: &Device) -> Result<()> {
    const NODES: usize = (1 << 21) + 5;
    // Node v hears from v and v + 1, and element (i, j) of its features is v mod 61 + j mod 3.
    let ends = [1, 0].map(|step| (0..2 * NODES).map(|e| ((e / 2 + step * (e % 2)) % NODES) as u32).collect());
    let graph = Edges { nodes: [NODES; 2], ends }.graph(device)?;
    let table = |shape: [usize; 3], value: fn(usize) -> usize| {
        Tensor::new(
            &shape,
            Vec::from_iter((0..shape.iter().product()).map(|k| bf16::from_f32(value(k) as f32))),
        )?
        .to(device)
    };
    let (by_node, by_column) =
        (table([NODES, 33, 1], |k| k / 33 % 61)?, table([NODES, 1, 32], |k| k % 32 % 3)?);
    let x =
        graph.gspmm(&Message::new(Op::Add, Destination(&by_node), Destination(&by_column))?, Reduce::Max)?;
    assert!(x.values().len() > 1 << 31);
    let message = Message::new(Op::CopyLhs, Source(&x), None)?;
    let (mut out, mut winners) =
        (graph.gspmm(&message, Reduce::Sum)?, Tensor::<i32>::zeros(x.shape(), device)?);
    let check = |out: &Tensor<bf16>, expected: fn(usize, usize, usize) -> usize| {
        for v in [0, NODES / 2, NODES - 2] {
            let row = out.values().slice(v * 1056..(v + 1) * 1056).unwrap().to_vec().unwrap();
            assert!(
                (0..1056).all(|k| row[k].to_f32() == expected(v % 61, (v + 1) % 61, k % 32 % 3) as f32),
                "node {v}"
            );
        }
    };
    check(&out, |own, next, column| own + next + 2 * column);
    graph.gspmm_with_winners_into(&message, Reduce::Max, &mut out, Some(&mut winners), None)?;
    check(&out, |own, next, column| own.max(next) + column);
    assert_eq!(winners.values().slice(NODES * 1056 - 1..NODES * 1056)?.to_vec()?, [NODES as i32 - 1]);
    Ok(())
}
