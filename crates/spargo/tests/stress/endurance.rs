//! Every family over many cycles, on many threads, and short of memory.

use spargo::{
    Bsr, Dense, Device, Error, Layout, Result, Solver, Tensor, Vector, cholesky,
    dense::{self, Triangle},
    gallery, gp,
    graph::{Message, Op, Operand, Reduce},
    lstsq, schur, vecchia,
};

use crate::{heap, random::Random};

const CYCLES: usize = 10_000;

/// Takes one of two sets of values, so that a result left over from the last cycle would show.
type Cycle = Box<dyn FnMut(usize) -> Result<Vec<f64>>>;

/// Each makes its objects, for a grid of this side.
const FAMILIES: [fn(usize, &Device) -> Result<Cycle>; 12] = [
    |side, device| solving(&format!("reservoir-2-{side}x{side}x{side}"), "method=iterative", device),
    |side, device| solving(&format!("cube-{side}"), "method=cholesky", device),
    |side, device| solving(&format!("poisson-2d-{}", 6 * side), "preconditioner=amg", device),
    |side, device| solving(&format!("waterflood-{side}x{side}x{side}"), "preconditioner=cpr", device),
    |side, device| solving(&format!("stokes-2d-{side}"), "method=ldl", device),
    |side, device| solving(&format!("convection-3d-{side}"), "method=lu", device),
    reusing_a_factor,
    minimising_squares,
    kriging,
    factoring,
    passing_messages,
    fitting,
];

/// On a GPU the work must span many thread blocks for them to race.
fn side_for(device: &Device) -> usize {
    if device.cuda_ordinal().is_some() { 12 } else { 4 }
}

fn both<V>(make: impl Fn(f64) -> Result<V>) -> Result<[V; 2]> {
    Ok([make(1.0)?, make(1.7)?])
}

fn scaled(a: &Bsr<f64>, scale: f64) -> Result<Bsr<'static, f64>> {
    Bsr::new(a.pattern().clone(), Vec::from_iter(a.values().as_slice()?.iter().map(|value| scale * value)))
}

fn noise(len: usize, seed: f64) -> Vec<f64> {
    Random(seed.to_bits()).vector(len)
}

fn solving(name: &str, options: &str, device: &Device) -> Result<Cycle> {
    let a = gallery::matrix(name)?;
    let (b, a) =
        (Vector::from(noise(a.shape().0, 0.0)).to(device)?, both(|scale| scaled(&a, scale)?.to(device))?);
    let mut solver = Solver::new(a[0].pattern(), &options.parse()?)?;
    let mut cycle = move |k: usize| {
        solver.refactor(&a[k])?;
        solver.solve(&a[k], &b)?.into_vec()
    };
    // The first matrix gets a new hierarchy or plan, and later ones keep it.
    cycle(1)?;
    Ok(Box::new(cycle))
}

/// The diagonal of the inverse, and a Schur complement.
fn reusing_a_factor(side: usize, device: &Device) -> Result<Cycle> {
    let a = gallery::matrix(&format!("cube-{side}"))?;
    let a = both(|scale| scaled(&a, scale)?.to(device))?;
    let mut factor = cholesky::Analysis::new(a[0].pattern(), &Default::default())?.factor(&a[0])?;
    let mut complement = schur::Complement::new(&a[0], &[0, 5, 9], &Default::default())?;
    Ok(Box::new(move |k| {
        factor.refactor(&a[k])?;
        complement.refactor(&a[k])?;
        Ok([factor.selected_inverse()?.diagonal.into_vec()?, complement.matrix()?.values().to_vec()?]
            .concat())
    }))
}

fn minimising_squares(side: usize, device: &Device) -> Result<Cycle> {
    let (rows, columns) = (2 * side, side);
    let a = Dense::new((rows, columns), Layout::RowMajor, noise(rows * columns, 0.0))?.to(device)?;
    let b = both(|seed| Dense::from(Vector::from(noise(rows, seed))).to(device))?;
    Ok(Box::new(move |k| lstsq::solve(a.view(), &b[k], &Default::default())?.x.values().to_vec()))
}

fn kriging(side: usize, device: &Device) -> Result<Cycle> {
    let sites_of =
        |len: usize, seed| gp::Sites::new(&Dense::new((len, 2), Layout::RowMajor, noise(2 * len, seed))?);
    let (len, options) = (side.pow(3), gp::Options::default().neighbors(5));
    let field = Vec::from_iter(noise(2 * len, 0.0).chunks(2).map(|site| (3.0 * site[0]).sin() + site[1]));
    let model = gp::Field::new(&sites_of(len, 0.0)?, &field, &options, device)?.fit()?;
    let wanted = both(|seed| sites_of(side * side, seed))?;
    Ok(Box::new(move |k| {
        let prediction = model.predict(&wanted[k])?;
        Ok([prediction.mean().to_vec(), prediction.deviations()?].concat())
    }))
}

fn factoring(side: usize, device: &Device) -> Result<Cycle> {
    let a = gallery::matrix(&format!("plane-{side}"))?;
    let a = both(|scale| scaled(&a, scale)?.to_dense()?.to(device))?;
    let b = Vector::from(noise(side * side, 0.0)).to(device)?;
    let mut factor = dense::Factor::new(a[0].to(device)?, Triangle::Lower)?;
    Ok(Box::new(move |k| {
        factor.refactor(&a[k])?;
        factor.solve(&b)?.into_vec()
    }))
}

fn passing_messages(side: usize, device: &Device) -> Result<Cycle> {
    let nodes = side.pow(3);
    let graph = gallery::graph(&format!("arxiv-like-{nodes}"))?.to(device)?;
    let x = both(|seed| Tensor::new(&[nodes, 4], noise(4 * nodes, seed))?.to(device))?;
    Ok(Box::new(move |k| {
        let (source, destination) = (Operand::Source(&x[k]), Operand::Destination(&x[k]));
        let weights = graph.edge_softmax(&graph.gsddmm(&Message::new(Op::Dot, source, destination)?)?)?;
        graph
            .gspmm(&Message::new(Op::Mul, source, Operand::Edge(&weights))?, Reduce::Sum)?
            .into_values()
            .into_vec()
    }))
}

fn fitting(side: usize, device: &Device) -> Result<Cycle> {
    let sites = side.pow(3);
    let (analysis, options) =
        (vecchia::Analysis::banded(sites, 5)?.to(device)?, vecchia::Options::default().lambda(0.1));
    let samples =
        both(|seed| Dense::new((20, sites), Layout::RowMajor, noise(20 * sites, seed))?.to(device))?;
    Ok(Box::new(move |k| analysis.fit(&samples[k], &options)?.log_likelihoods(&samples[1 - k])))
}

fn bits(values: Vec<f64>) -> Vec<u64> {
    values.into_iter().map(f64::to_bits).collect()
}

/// Checks that cycles repeat the first two, and returns those.
fn repeat(cycle: &mut Cycle, cycles: usize) -> Result<[Vec<u64>; 2]> {
    let first = [bits(cycle(0)?), bits(cycle(1)?)];
    assert!(first[0] != first[1]);
    for k in 2..cycles {
        assert!(bits(cycle(k % 2)?) == first[k % 2], "cycle {k} differs");
    }
    Ok(first)
}

pub fn cycles_keep_their_bits_and_memory(device: &Device) -> Result<()> {
    let held = || device.memory().map(|memory| (heap::held(), memory.map(|memory| memory.held)));
    for family in FAMILIES {
        let mut cycle = family(side_for(device), device)?;
        repeat(&mut cycle, 10)?;
        let before = held()?;
        repeat(&mut cycle, CYCLES)?;
        let after = held()?;
        // The thread pool frees its queues' garbage in its own time.
        assert!(after.0 < before.0 + 4 * CYCLES && after.1 == before.1, "{before:?} grew to {after:?}");
    }
    Ok(())
}

pub fn eight_threads_agree(device: &Device) -> Result<()> {
    let run = |family: usize, cycles| repeat(&mut FAMILIES[family](2 * side_for(device), device)?, cycles);
    let alone = (0..FAMILIES.len()).map(|family| run(family, 2)).collect::<Result<Vec<_>>>()?;
    let check = |thread: usize| {
        for family in (0..FAMILIES.len()).map(|turn| (thread + turn) % FAMILIES.len()) {
            assert!(run(family, 20).unwrap() == alone[family], "family {family} differs on thread {thread}");
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| drop(scope.spawn(move || check(thread)))));
    Ok(())
}

/// The elements of the least array that fills a GPU.
const CRUMB: usize = 1 << 13;

fn take_all(gpu: &Device) -> Vec<Vector<'static, f64>> {
    let all_of = |len| std::iter::from_fn(move || Vector::zeros(len, gpu).ok());
    (0..=18).rev().flat_map(|doublings| all_of(CRUMB << doublings)).collect()
}

/// Whether its code still fits is up to the driver.
pub fn a_kernel_loads_after_memory_ran_out(gpu: &Device) -> Result<()> {
    let a = gallery::matrix::<f32>("shell-3")?.to(gpu)?;
    let (x, mut y) = (Vector::from(vec![1.0; 54]).to(gpu)?, Vector::zeros(54, gpu)?);
    let all = take_all(gpu);
    let outcome = a.apply_into(&x, &mut y).and_then(|()| gpu.synchronize());
    assert!(matches!(outcome, Ok(()) | Err(Error::OutOfMemory { .. })), "{outcome:?}");
    drop(all);
    gpu.synchronize()?;
    assert!(a.apply(&x)?.to_vec()?.iter().all(|sum| (sum - 0.01).abs() < 1e-4));
    Ok(())
}

/// Fills the GPU, and gives it back in crumbs, so that each family fails at one allocation after another.
pub fn work_goes_on_after_memory_ran_out(gpu: &Device) -> Result<()> {
    for family in FAMILIES {
        let run = || repeat(&mut family(2 * side_for(gpu), gpu)?, 2);
        let (expected, held) = (run()?, gpu.memory()?.map(|memory| memory.held));
        let mut hoard = (0..1000).map(|_| Vector::<f64>::zeros(CRUMB, gpu)).collect::<Result<Vec<_>>>()?;
        let mut rest = take_all(gpu);
        let mut refusals = 0;
        let found = loop {
            match run() {
                Err(Error::OutOfMemory { .. }) if hoard.is_empty() && !rest.is_empty() => rest.clear(),
                Err(Error::OutOfMemory { .. }) if !hoard.is_empty() => {
                    hoard.truncate(hoard.len().saturating_sub(1 + refusals / 4))
                }
                outcome => break outcome?,
            }
            refusals += 1;
        };
        drop((hoard, rest));
        assert!(refusals > 0 && found == expected);
        assert_eq!(gpu.memory()?.map(|memory| memory.held), held);
    }
    Ok(())
}
