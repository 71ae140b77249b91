//! The analysis for sparse Cholesky, beside a plain elimination.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use spargo::{
    Complex64, Coo, Device, Error, Pattern, Progress, Result,
    cholesky::{Analysis, Options, Ordering},
    gallery,
};

use crate::support::*;

crate::tests! {
    Host: an_arrow_by_hand, random_patterns_match_a_plain_elimination, larger_patterns_match_a_plain_elimination,
        either_triangle_gives_the_same_analysis, nodes_are_found_however_they_are_numbered,
        the_threads_change_nothing, grids_fill_less_than_by_metis, an_unstructured_mesh_is_cut_short, odd_graphs_get_their_least_fill,
        auto_takes_the_better_ordering, bad_input_is_named, an_ordering_reports_and_can_be_cancelled;
}

pub type Edges = Vec<(usize, usize)>;

const COMPUTED: [Ordering; 4] = [Ordering::Auto, Ordering::Dissection, Ordering::Amd, Ordering::Natural];

fn pattern(n: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Result<Pattern> {
    let mut coo = Coo::new((n, n))?;
    edges.into_iter().try_for_each(|(i, j)| coo.push(i, j, 1.0f32))?;
    Ok(coo.into_csr()?.pattern().clone())
}

fn analyze(pattern: &Pattern, ordering: Ordering) -> Result<Analysis> {
    Analysis::new(pattern, &Options::default().ordering(ordering))
}

pub fn edges_of(name: &str) -> Result<(usize, Edges)> {
    let a = gallery::matrix::<f32>(name)?;
    Ok((a.shape().0, a.entries()?.map(|(i, j, _)| (i, j)).collect()))
}

pub fn shuffled(n: usize, random: &mut Random) -> Vec<u32> {
    let mut order = Vec::from_iter(0..n as u32);
    (1..n).for_each(|k| order.swap(k, random.below(k + 1)));
    order
}

/// Each vertex is tied to a few earlier ones, by preference to those that have many ties.
pub fn network(n: usize, ties: usize, random: &mut Random) -> Edges {
    let mut edges = vec![(1, 0)];
    for v in (2..n).flat_map(|v| [v].repeat(ties)) {
        let (a, b) = edges[random.below(edges.len())];
        edges.push((v, [a, b][random.below(2)]));
    }
    edges
}

/// For each row of the matrix, the other rows in its column of the factor.
fn eliminate(edges: &[(usize, usize)], order: &[u32]) -> Vec<BTreeSet<u32>> {
    let mut places = vec![usize::MAX; order.len()];
    order.iter().enumerate().for_each(|(place, &row)| places[row as usize] = place);
    assert!(!places.contains(&usize::MAX), "not a permutation");
    let mut columns = vec![BTreeSet::new(); order.len()];
    for (i, j) in edges.iter().filter(|(i, j)| i != j).map(|&(i, j)| (places[i], places[j])) {
        columns[i.min(j)].insert(i.max(j));
    }
    for j in 0..order.len() {
        let mut clique = columns[j].clone();
        clique.pop_first().inspect(|&next| columns[next].extend(&clique));
    }
    places.iter().map(|&j| columns[j].iter().map(|&i| order[i]).collect()).collect()
}

fn check(pattern: &Pattern, edges: &[(usize, usize)], ordering: Ordering, relax: bool) -> Result<Analysis> {
    let analysis = Analysis::new(pattern, &Options::default().ordering(ordering).relax(relax))?;
    let columns = eliminate(edges, analysis.permutation());
    let counts = || columns.iter().map(|column| column.len() as u64 + 1);
    assert_eq!(analysis.factor_nnz(), counts().sum::<u64>());
    assert_eq!(analysis.factor_flops(), counts().map(|count| count * count).sum::<u64>() as f64);

    let supernodes: Vec<_> = analysis.supernodes().collect();
    let order: Vec<_> = supernodes.iter().flat_map(|supernode| supernode.columns()).collect();
    assert_eq!(eliminate(edges, &order), columns);
    let fronts: Vec<Vec<_>> = supernodes.iter().map(|it| it.columns().chain(it.rows()).collect()).collect();
    // An accumulator's rows are the whole front of an ancestor, whose children it may adopt.
    let accumulates = |s: usize| {
        let mut ancestors = std::iter::successors(supernodes[s].parent(), |&s| supernodes[s].parent());
        relax && ancestors.any(|ancestor| supernodes[s].rows().eq(fronts[ancestor].iter().copied()))
    };
    let mut open = Vec::new();
    for (s, (supernode, front)) in supernodes.iter().zip(&fronts).enumerate() {
        let (own, rows) = front.split_at(supernode.columns().len());
        let union = own.iter().flat_map(|&j| &columns[j as usize]).chain(own);
        let (needed, kept) = (BTreeSet::from_iter(union), BTreeSet::from_iter(front));
        assert!(needed == kept || (accumulates(s) && needed.is_subset(&kept)));
        let stored: usize = (rows.len()..front.len()).map(|below| below + 1).sum();
        let zeros = stored - own.iter().map(|&j| columns[j as usize].len() + 1).sum::<usize>();
        assert!(zeros <= if relax { 64 + stored / 16 } else { 0 } || accumulates(s));

        // In a postorder, a supernode's children are on top of the stack.
        while open.pop_if(|parent| *parent == s).is_some() {}
        assert!(!open.contains(&s));
        open.extend(supernode.parent());
        let places: Vec<_> = supernode.places_in_parent().map(|place| place as usize).collect();
        let parent = supernode.parent().map_or(&[][..], |parent| &fronts[parent]);
        assert!(places.is_sorted() && places.iter().map(|&place| &parent[place]).eq(rows));
        assert!(
            supernode
                .parent()
                .is_none_or(|parent| places[0] < supernodes[parent].columns().len() || accumulates(parent))
        );
    }
    if !relax {
        // A column starts no supernode if another has just it and its rows.
        let is_full = |child: &BTreeSet<u32>, j: u32| {
            child.len() == columns[j as usize].len() + 1 && columns[j as usize].is_subset(child)
        };
        let continued = columns.iter().flat_map(|child| child.iter().filter(|&&j| is_full(child, j)));
        assert_eq!(supernodes.len(), columns.len() - BTreeSet::from_iter(continued).len());
    }
    Ok(analysis)
}

fn an_arrow_by_hand() -> Result<()> {
    let arrow = pattern(4, [(1, 0), (2, 0), (3, 0)])?;
    let full = analyze(&arrow, Ordering::Natural)?;
    assert_eq!((full.factor_nnz(), full.factor_flops(), full.supernodes().len()), (10, 30.0, 1));
    // The panel and a vector of zeros after it, then a solve's unknowns and a vector of sums.
    let wider = full.memory::<Complex64>(&Device::cpu())? - full.memory::<f64>(&Device::cpu())?;
    assert_eq!(wider, (16 + 8 + 4 + 8) * 8);
    let reversed = analyze(&arrow, Ordering::Given(vec![3, 2, 1, 0]))?;
    assert_eq!((reversed.factor_nnz(), reversed.factor_flops()), (7, 13.0));
    assert_eq!(analyze(&arrow, Ordering::Dissection)?.factor_nnz(), 7);
    Ok(())
}

fn random_patterns_match_a_plain_elimination() -> Result<()> {
    for seed in 0..120 {
        let mut random = Random(seed);
        let (nodes, b) =
            (if seed < 12 { seed as usize / 3 } else { 1 + random.below(160) }, 1 + seed as usize % 3);
        let (n, reach) = (nodes * b, 1 + random.below(nodes));
        let mut edges = Edges::new();
        for (i, j) in random.places(nodes, reach).into_iter().step_by(1 + random.below(8)) {
            edges.extend((0..b * b).map(|k| (i * b + k / b, j * b + k % b)));
        }
        let mut blocks = Coo::new((n, n))?;
        edges.extend((0..n * b).filter(|_| seed % 4 != 0).map(|k| (k / b, k / b / b * b + k % b)));
        edges.iter().try_for_each(|&(i, j)| blocks.push(i, j, 1.0))?;
        let pattern = match seed % 4 {
            1 => blocks.into_csr()?.to_bsr(b)?.pattern().clone(),
            // Nodes that are nearly, but not quite, alike.
            2 => {
                edges.retain(|_| random.below(40) > 0);
                pattern(n, edges.iter().copied())?
            }
            _ => pattern(n, edges.iter().copied())?,
        };
        let given = if seed % 2 == 0 { shuffled(n, &mut random) } else { (0..n as u32).rev().collect() };
        for ordering in COMPUTED.into_iter().chain([Ordering::Given(given.clone())]) {
            let analysis = check(&pattern, &edges, ordering.clone(), random.below(2) == 0)?;
            match ordering {
                Ordering::Given(_) => assert_eq!(analysis.permutation(), given),
                Ordering::Natural => assert!(analysis.permutation().is_sorted()),
                _ => {}
            }
        }
    }
    Ok(())
}

/// These are large enough for the threads to share each step.
fn larger_patterns_match_a_plain_elimination() -> Result<()> {
    let mut random = Random(1);
    let banded = random.places(40_000, 6);
    for (n, edges) in [edges_of("plane-110")?, (40_000, banded), (9000, network(9000, 1, &mut random))] {
        let pattern = pattern(n, edges.iter().copied())?;
        for (ordering, relax) in [(Ordering::Dissection, false), (Ordering::Amd, true)] {
            spargo::with_threads(5, || check(&pattern, &edges, ordering, relax))??;
        }
    }
    Ok(())
}

fn either_triangle_gives_the_same_analysis() -> Result<()> {
    let (n, edges) = edges_of("shell-20")?;
    let whole = analyze(gallery::matrix::<f64>("shell-20")?.pattern(), Ordering::Auto)?;
    for keep in [usize::ge, usize::le, usize::gt, usize::ne] {
        let part = analyze(&pattern(n, edges.iter().copied().filter(|(i, j)| keep(i, j)))?, Ordering::Auto)?;
        assert_eq!(part.permutation(), whole.permutation());
        assert_eq!(part.factor_flops(), whole.factor_flops());
    }
    Ok(())
}

fn nodes_are_found_however_they_are_numbered() -> Result<()> {
    let (n, mut edges) = edges_of("solid-8")?;
    let by_nodes = analyze(&pattern(n, edges.iter().copied())?, Ordering::Dissection)?;
    let by_field = |i: usize| i % 3 * (n / 3) + i / 3;
    edges.iter_mut().for_each(|(i, j)| (*i, *j) = (by_field(*i), by_field(*j)));
    let by_fields = check(&pattern(n, edges.iter().copied())?, &edges, Ordering::Dissection, true)?;
    assert_eq!(by_fields.factor_flops(), by_nodes.factor_flops());
    Ok(())
}

fn the_threads_change_nothing() -> Result<()> {
    let mut random = Random(2);
    let (n, mesh) = edges_of("plane-330")?;
    let names = shuffled(n, &mut random);
    let holed = Edges::from_iter(mesh.into_iter().filter(|_| random.below(3) > 0));
    let renamed = pattern(n, holed.iter().map(|&(i, j)| (names[i] as usize, names[j] as usize)))?;
    for pattern in [renamed, pattern(n, holed)?, pattern(20_000, network(20_000, 2, &mut Random(3)))?] {
        let outcome = |threads, seed| {
            let options = Options::default().ordering(Ordering::Dissection).seed(seed);
            let analysis = spargo::with_threads(threads, || Analysis::new(&pattern, &options))??;
            let rows = analysis.supernodes().flat_map(|it| it.rows().chain(it.places_in_parent()));
            Ok::<_, Error>((analysis.permutation().to_vec(), rows.collect::<Vec<_>>()))
        };
        let alone = outcome(1, 0)?;
        assert!(outcome(2, 0)? == alone && outcome(13, 0)? == alone && outcome(2, 1)? != alone);
    }
    Ok(())
}

/// The flops are those of METIS 5.1.
fn grids_fill_less_than_by_metis() -> Result<()> {
    for (name, metis) in [("plane-300", 2.99e8), ("cube-50", 6.62e10)] {
        assert!(analyze(gallery::matrix::<f32>(name)?.pattern(), Ordering::Auto)?.factor_flops() < metis);
    }
    Ok(())
}

/// Random points in a square, each tied to those within a radius. METIS leaves 4.31e7 flops.
fn an_unstructured_mesh_is_cut_short() -> Result<()> {
    const CELLS: usize = 110;
    let (mut random, mut cells, mut edges) =
        (Random(6), vec![Vec::<(usize, f64, f64)>::new(); (CELLS + 2).pow(2)], Edges::new());
    for v in 0..40_000 {
        let [x, y] = [(); 2].map(|()| 1.0 + (random.signed() + 1.0) * CELLS as f64 / 2.0);
        let cell = |k: usize| (x as usize + k / 3 - 1) * (CELLS + 2) + y as usize + k % 3 - 1;
        let near = (0..9).flat_map(|k| &cells[cell(k)]).filter(|(_, a, b)| (x - a).hypot(y - b) < 1.0);
        edges.extend(near.map(|&(u, _, _)| (v, u)));
        cells[cell(4)].push((v, x, y));
    }
    let analysis = check(&pattern(40_000, edges.iter().copied())?, &edges, Ordering::Dissection, true)?;
    assert!(analysis.factor_flops() < 0.8 * 4.31e7);
    Ok(())
}

fn odd_graphs_get_their_least_fill() -> Result<()> {
    const N: usize = 200_000;
    let clique = (0..700).flat_map(|i| (0..i).map(move |j| (i, j)));
    let path = || (1..N).map(|i| (i, i - 1));
    let cases: [(&str, usize, Edges, usize); 7] = [
        ("diagonal", N, Vec::new(), N),
        ("path", N, path().collect(), 3 * N),
        ("star", N, (1..N).map(|i| (i, 0)).collect(), 2 * N - 1),
        ("arrow", N, path().chain((1..N).map(|i| (i, 0))).collect(), 4 * N),
        ("clique", 700, clique.collect(), 700 * 701 / 2),
        ("pairs", N, (0..N / 2).map(|i| (i, i + N / 2)).collect(), 3 * N / 2),
        ("tree", N, network(N, 1, &mut Random(4)), 3 * N),
    ];
    for (name, n, edges, most) in cases {
        let pattern = pattern(n, edges)?;
        for ordering in [Ordering::Dissection, Ordering::Amd] {
            let analysis = analyze(&pattern, ordering)?;
            assert_eq!(BTreeSet::from_iter(analysis.permutation()).len(), n);
            assert!(analysis.factor_nnz() <= most as u64, "{name}: {analysis:?}");
        }
    }
    // The deepest tree and the fullest factor.
    assert_eq!(analyze(&pattern(N, path())?, Ordering::Natural)?.factor_nnz(), 2 * N as u64 - 1);
    let full = analyze(&pattern(N, (1..N).map(|i| (i, 0)))?, Ordering::Natural)?;
    assert_eq!(full.factor_nnz(), (N * (N + 1) / 2) as u64);
    Ok(())
}

fn auto_takes_the_better_ordering() -> Result<()> {
    let mesh = gallery::matrix::<f32>("cube-20")?.pattern().clone();
    let network = pattern(60_000, network(60_000, 2, &mut Random(5)))?;
    for (pattern, better, worse) in
        [(mesh, Ordering::Dissection, Ordering::Amd), (network, Ordering::Amd, Ordering::Dissection)]
    {
        let auto = analyze(&pattern, Ordering::Auto)?;
        assert_eq!(auto.ordering(), &better);
        assert!(auto.factor_flops() < analyze(&pattern, worse)?.factor_flops());
    }
    Ok(())
}

fn bad_input_is_named() -> Result<()> {
    let wide = sparse(&[[1.0, 2.0, 3.0]]);
    assert_fails(analyze(wide.pattern(), Ordering::Auto), "square matrix, not 1 × 3");
    let given = |order: &[u32]| analyze(&pattern(3, [])?, Ordering::Given(order.into()));
    assert_fails(given(&[0, 1]), "has 2 entries, but the matrix has 3 rows");
    assert_fails(given(&[1, 2, 3]), "entry 2 of the permutation is 3");
    assert_fails(given(&[1, 0, 1]), "entries 0 and 2 of the permutation are both 1");
    assert_fails("metis".parse::<Ordering>(), "auto, dissection, amd, natural");
    assert!(COMPUTED.iter().all(|ordering| ordering.to_string().parse().ok().as_ref() == Some(ordering)));
    Ok(())
}

fn an_ordering_reports_and_can_be_cancelled() -> Result<()> {
    let (a, heard) = (gallery::matrix::<f32>("plane-300")?, Arc::new(Mutex::new(0.0f64)));
    let furthest = heard.clone();
    let progress = Progress::new(move |update| {
        let mut furthest = furthest.lock().unwrap();
        *furthest = furthest.max(update.fraction);
        if *furthest > 0.3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let outcome =
        spargo::with_threads(2, || Analysis::new(a.pattern(), &Options::default().progress(progress)))?;
    assert!(matches!(outcome, Err(Error::Cancelled)) && *heard.lock().unwrap() < 0.7);
    Ok(())
}
