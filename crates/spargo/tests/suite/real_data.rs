//! Real matrices with independent reference results, from the folder `SPARGO_DATA`.

use std::{env, fs, path::PathBuf};

use spargo::{
    Bsr, Complex64, Device, Error, Report, Result, bf16, cholesky, f16,
    graph::Reduce,
    ilu,
    io::{self, EdgeList, MatrixFile},
    krylov::Method,
    ldl, lu, vecchia,
};

use crate::{
    fields::{Field, assert_optimal},
    hermitian::{self, Number},
    messages::{self, Edges, check_gspmm},
    reference, schur, selected,
    support::*,
};

crate::tests! {
    Host: every_spelling_reads_as_its_reference_says, dissection_fills_about_as_metis_does;
    EachDevice: iterations_match_the_reference, spe9_follows_flows_history, published_solutions_are_found, hard_systems_end_well,
        definite_matrices_are_factored, others_are_reported, indefinite_matrices_are_solved, unsymmetric_matrices_are_factored,
        every_system_is_solved_by_default, cpr_keeps_up_with_the_plain_one, published_graphs_are_aggregated,
        inverses_and_complements_match_solves, air_temperatures_have_the_published_likelihoods;
}

fn data(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("SPARGO_DATA").expect("SPARGO_DATA is set")).join(name)
}

fn table(name: &str) -> Vec<Vec<String>> {
    fs::read_to_string(data(name))
        .unwrap()
        .lines()
        .skip(1)
        .map(|line| line.split('\t').map(String::from).collect())
        .collect()
}

fn matrix_file(folder: &str, name: &str) -> Option<PathBuf> {
    [".mtx", ".mtx.gz"]
        .map(|extension| data(&format!("{folder}/{name}{extension}")))
        .into_iter()
        .find(|path| path.exists())
}

/// The matrix, with its own right-hand side or else `A` times ones.
fn system(name: &str, block_size: usize) -> Result<(Bsr<'static, f64>, Vec<f64>)> {
    let a = io::read_sparse(matrix_file("general", name).unwrap())?.to_bsr(block_size)?;
    let ones = || Ok(reference::product(&a, &vec![1.0; a.shape().0]));
    matrix_file("general", &format!("{name}_b"))
        .map_or_else(ones, |path| io::read_vector(path)?.into_vec())
        .map(|b| (a, b))
}

fn solve(
    (a, b): &(Bsr<f64>, Vec<f64>),
    options: &spargo::Options,
    device: &Device,
) -> Result<(Report, Vec<f64>)> {
    let (report, x) = solve_with(a, b, options, device)?;
    assert!(!report.converged() || reference::residual(a, b, &x) < 1.01e-8);
    Ok((report, x))
}

fn every_spelling_reads_as_its_reference_says() -> Result<()> {
    let dense = |name: &str| {
        io::read_sparse::<Complex64>(data(&format!("formats/{name}")))?.to_dense()?.into_values().into_vec()
    };
    let rows = table("formats/reference.tsv");
    assert_eq!(rows.len() + 1, fs::read_dir(data("formats")).unwrap().count());
    for row in rows {
        let (name, means) = (&row[0], &row[1]);
        let (values, (height, width)) =
            (dense(name)?, MatrixFile::read(data(&format!("formats/{name}")), &Default::default())?.shape());
        let (real, sum): (Vec<_>, Complex64) =
            (values.iter().map(|value| value.re).collect(), values.iter().sum());
        let nnz = values.iter().filter(|&&value| value != Complex64::ZERO).count();
        if let Some((counts, expected)) = means.split_once(", sum ") {
            assert_eq!(counts, format!("{height}x{width}, nnz {nnz}"), "{name}");
            assert!((sum - expected.trim_end_matches("+0j").parse::<f64>().unwrap()).norm() < 1e-9, "{name}");
        } else if means.starts_with('[') {
            assert_eq!(
                real,
                means
                    .replace(['[', ']'], "")
                    .split(',')
                    .map(|value| value.parse().unwrap())
                    .collect::<Vec<f64>>(),
                "{name}"
            );
        } else if means.starts_with("a column vector") {
            assert_eq!((width, real), (1, vec![101.0, 202.0, 0.0, 404.0]), "{name}");
        } else {
            assert!(means.starts_with(&format!("{height}x{width}, unsorted")) && nnz == 294, "{name}");
        }
        let general = name.replace(".mtx", "_general.mtx");
        assert!(!data(&format!("formats/{general}")).exists() || dense(&general)? == values, "{name}");
    }
    Ok(())
}

fn iterations_match_the_reference(device: &Device) -> Result<()> {
    let mut compared = 0;
    for row in table("general/reference.tsv") {
        let number = |column: usize| row[column].parse::<f64>().unwrap();
        let system = system(&row[0], number(2) as usize)?;
        assert_eq!(ilu::levels(system.0.pattern())?, (number(3) as usize, number(4) as usize), "{row:?}");
        let options = spargo::Options::default()
            .strict(row[7].starts_with("singular"))
            .method(Method::BiCgStab)
            .preconditioner(Some(ilu::Options::default().kind(row[6].parse()?)));
        if let Some(singular) = row[7].strip_prefix("singular_pivot_row_") {
            assert!(
                matches!(solve(&system, &options, device), Err(Error::SingularPivot { row, .. }) if row.to_string() == singular)
            );
        } else if row[7] == "converged" && number(8) < 200.0 {
            let report = solve(&system, &options, device)?.0;
            let within = (0.9 * number(9)..=1.1 * number(10)).contains(&report.iterations);
            assert!(report.converged() && within, "{} for {row:?}", report.attempts[0]);
            compared += 1;
        }
    }
    assert_eq!(compared, 29);
    Ok(())
}

fn spe9_follows_flows_history(device: &Device) -> Result<()> {
    let (system, options) = (system("opm_spe9", 3)?, "method=bicgstab".parse()?);
    let (report, x) = solve(&system, &options, device)?;
    for (k, logged) in table("general/opm_spe9_flow_history.tsv").iter().enumerate() {
        let step = report.attempts[0].history[k];
        assert_eq!(step.iteration.to_string(), logged[0]);
        assert!(
            (step.residual / logged[1].parse::<f64>().unwrap() - 1.0).abs() < 1e-4,
            "{step:?} against {logged:?}"
        );
    }
    for _ in 0..5 {
        assert!(bits(&solve(&system, &options, device)?.1) == bits(&x));
    }
    Ok(())
}

fn published_solutions_are_found(device: &Device) -> Result<()> {
    for (name, block_size) in [("opm_matr33", 3), ("DK01R", 7)] {
        let x = solve(&system(name, block_size)?, &spargo::Options::default(), device)?.1;
        let error =
            distance(&x, io::read_vector(matrix_file("general", &format!("{name}_x")).unwrap())?.as_slice()?);
        assert!(error < 1e-4, "{name} is off by {error:e}");
    }
    Ok(())
}

fn hard_systems_end_well(device: &Device) -> Result<()> {
    let iterative = spargo::Options::default().method(spargo::Method::Iterative);
    let absent_diagonals = solve(&system("e05r0500", 1)?, &iterative, device)?.0;
    assert!(
        absent_diagonals.converged() && absent_diagonals.iterations < 400.0,
        "{}",
        absent_diagonals.attempts[0]
    );
    let breaks_down = solve(&system("DK01R", 1)?, &iterative, device)?.0;
    assert!(breaks_down.attempts[0].breakdowns > 0);
    breaks_down.check()
}

/// The flops are those of METIS 5.1.
fn dissection_fills_about_as_metis_does() -> Result<()> {
    let mut product = 1.0;
    for (name, metis) in
        [("bcsstk16", 1.45e8), ("bcsstk17", 1.75e8), ("bcsstk18", 8.08e7), ("cvxbqp1", 4.37e8)]
    {
        let a = io::read_sparse::<f64>(data(&format!("spd/{name}.mtx.gz")))?;
        let options = cholesky::Options::default().ordering(cholesky::Ordering::Dissection);
        let ratio = cholesky::Analysis::new(a.pattern(), &options)?.factor_flops() / metis;
        assert!(ratio < 1.25, "{name}: {ratio}");
        product *= ratio;
    }
    assert!(product.powf(0.25) < 1.05);
    Ok(())
}

fn definite_matrices_are_factored(device: &Device) -> Result<()> {
    fn run<T: Number>(file: MatrixFile, device: &Device) -> Result<f64> {
        let a = file.into_sparse::<T>()?;
        let mut factor =
            cholesky::Analysis::new(a.pattern(), &Default::default())?.factor(&*a.to(device)?)?;
        let b = hermitian::random::<T>(1, a.shape().0, &mut Random(1)).remove(0);
        assert!(reference::backward_error(&a, &b, &factor.solve(&upload(&b, device))?.into_vec()?) <= 1e-14);
        factor.log_determinant()
    }
    for row in table("spd/reference.tsv") {
        let file = MatrixFile::read(matrix_file("spd", &row[0]).unwrap(), &Default::default())?;
        let found =
            if file.is_complex() { run::<Complex64>(file, device) } else { run::<f64>(file, device) }?;
        let tolerance = if ["ex15", "plat362"].contains(&&*row[0]) { 1e-7 } else { 1e-10 };
        assert!((found / row[3].parse::<f64>().unwrap() - 1.0).abs() <= tolerance, "{}: {found}", row[0]);
    }
    Ok(())
}

fn inverses_and_complements_match_solves(device: &Device) -> Result<()> {
    fn definite<T: Number>(file: MatrixFile, tolerance: f64, device: &Device) -> Result<()> {
        let a = file.into_sparse::<T>()?;
        let mut factor = crate::cholesky::factor(&a, &cholesky::Options::default().refine(1), device)?;
        selected::check_columns(&factor.selected_inverse()?, tolerance, |b| {
            crate::cholesky::solve(&mut factor, b)
        })?;
        let keep = Vec::from_iter((0..a.shape().0 as u32).step_by(a.shape().0 / 100));
        let mut complement = spargo::schur::Complement::new(&*a.to(device)?, &keep, &Default::default())?;
        schur::check_solution(&a, &mut complement, &keep, tolerance)
    }
    fn indefinite<T: Number>(file: MatrixFile, device: &Device) -> Result<()> {
        let mut factor = crate::ldl::factor(&*file.into_sparse::<T>()?, device)?;
        if factor.summary()?.perturbed_pivots > 0 {
            assert_fails(factor.selected_inverse(), "singular");
            return Ok(());
        }
        selected::check_columns(&factor.selected_inverse()?, 1e-6, |b| crate::ldl::solve(&mut factor, b))
    }
    let read = |folder, name: &str| MatrixFile::read(matrix_file(folder, name).unwrap(), &Default::default());
    for row in table("spd/reference.tsv") {
        let (file, tolerance) = (read("spd", &row[0])?, f64::EPSILON * row[5].parse::<f64>().unwrap());
        let run = if file.is_complex() { definite::<Complex64> } else { definite::<f64> };
        run(file, tolerance, device)?;
    }
    for row in table("indefinite/reference.tsv") {
        let file = read("indefinite", &row[0])?;
        let run = if file.is_complex() { indefinite::<Complex64> } else { indefinite::<f64> };
        run(file, device)?;
    }
    Ok(())
}

fn others_are_reported(device: &Device) -> Result<()> {
    for file in fs::read_dir(data("not-spd")).unwrap() {
        let a = io::read_sparse::<f64>(file.unwrap().path())?.to(device)?;
        let outcome = cholesky::Analysis::new(a.pattern(), &Default::default())?.factor(&a);
        assert!(matches!(outcome, Err(Error::NotPositiveDefinite { .. })), "{outcome:?}");
    }
    Ok(())
}

fn indefinite_matrices_are_solved(device: &Device) -> Result<()> {
    fn run<T: Number>(file: MatrixFile, name: &str, device: &Device) -> Result<Option<ldl::Inertia>> {
        let a = file.into_sparse::<T>()?;
        let b = reference::product(&a, &hermitian::random::<T>(1, a.shape().0, &mut Random(1)).remove(0));
        let mut factor = ldl::Factor::new(&*a.to(device)?, &Default::default())?;
        let (report, by_driver) = solve_with(&a, &b, &Default::default(), device)?;
        report.check()?;
        for x in [factor.solve(&upload(&b, device))?.into_vec()?, by_driver] {
            let error = reference::backward_error(&a, &b, &x);
            assert!(error <= 1e-14, "{name}: {error:e}");
        }
        assert_eq!(report.inertia, factor.summary()?.inertia, "{name}");
        Ok(report.inertia)
    }
    for row in table("indefinite/reference.tsv") {
        let file = MatrixFile::read(matrix_file("indefinite", &row[0]).unwrap(), &Default::default())?;
        let run = if file.is_complex() { run::<Complex64> } else { run::<f64> };
        let inertia = run(file, &row[0], device)?;
        if let Ok(negative) = row[2].parse() {
            assert_eq!(inertia.map(|it| (it.negative, it.zero)), Some((negative, 0)), "{}", row[0]);
        }
    }
    Ok(())
}

fn unsymmetric_matrices_are_factored(device: &Device) -> Result<()> {
    fn run<T: Number>(file: MatrixFile, device: &Device) -> Result<f64> {
        let a = file.into_sparse::<T>()?;
        let mut factor = lu::Factor::new(a.to(device)?, &Default::default())?;
        Ok(crate::lu::roundings(&a, &mut factor)? * T::ROUNDING)
    }
    for row in table("unsymmetric/reference.tsv") {
        let file = MatrixFile::read(matrix_file("unsymmetric", &row[0]).unwrap(), &Default::default())?;
        let error = if file.is_complex() { run::<Complex64>(file, device) } else { run::<f64>(file, device) };
        if row[0] == "juba40k" {
            assert_fails(error, "structurally singular");
        } else {
            assert!(error.as_ref().is_ok_and(|&error| error <= 1e-14), "{}: {error:?}", row[0]);
        }
    }
    Ok(())
}

fn every_system_is_solved_by_default(device: &Device) -> Result<()> {
    fn run<T: Number>(file: MatrixFile, device: &Device) -> Result<()> {
        let a = file.into_sparse::<T>()?;
        let b = reference::product(&a, &crate::ldl::noise(a.shape().0, 1));
        let (report, x) = solve_with(&a, &b, &Default::default(), device)?;
        assert!(
            report.iterations < 1000.0 && reference::backward_error(&a, &b, &x) < 1e-7,
            "{a:?}: {}",
            report.reason
        );
        report.check()
    }
    for folder in ["general", "unsymmetric", "indefinite", "not-spd", "spd"] {
        let paths = fs::read_dir(data(folder)).unwrap().map(|entry| entry.unwrap().path());
        let is_matrix = |name: &str| name.contains(".mtx") && !name.contains("_b.") && !name.contains("_x.");
        for path in paths.filter(|path| is_matrix(&path.file_name().unwrap().to_string_lossy())) {
            let file = MatrixFile::read(&path, &Default::default())?;
            let solved =
                if file.is_complex() { run::<Complex64>(file, device) } else { run::<f64>(file, device) };
            assert!(solved.is_ok(), "{path:?}: {solved:?}");
        }
    }
    Ok(())
}

/// The counts are those of PyAMG's Ruge-Stüben cycle with Gauss-Seidel, under the same weights.
fn cpr_keeps_up_with_the_plain_one(device: &Device) -> Result<()> {
    for (matrix, rhs, iterations) in [
        ("general/opm_spe9.mtx.gz", "general/opm_spe9_b.mtx.gz", 7.0),
        ("reservoir/opm_reek.npz", "reservoir/opm_reek_b.npy", 93.0),
        ("reservoir/opm_spe10_layers.npz", "reservoir/opm_spe10_layers_b.npy", 57.0),
    ] {
        let system = (io::read_sparse(data(matrix))?.to_bsr(3)?, io::read_vector(data(rhs))?.into_vec()?);
        let (report, _) = solve(&system, &"preconditioner=cpr strict=true".parse()?, device)?;
        assert!(report.converged() && report.iterations <= iterations, "{matrix}: {}", report.iterations);
        assert_eq!(report.pressure_index, Some(1));
    }
    Ok(())
}

fn published_graphs_are_aggregated(device: &Device) -> Result<()> {
    let mut graphs = Vec::new();
    for (name, nodes, edges) in [
        ("cora.npz", 2708, 10_556),
        ("pubmed_edges.txt.gz", 19_717, 44_324),
        ("musae_git_edges.csv.gz", 37_700, 289_003),
        ("wiki-Vote.txt.gz", 8298, 103_689),
    ] {
        let list = EdgeList::read(data(&format!("graphs/{name}")), None, &Default::default())?;
        assert_eq!((list.num_sources, list.sources.len()), (nodes, edges), "{name}");
        graphs.push(Edges { nodes: [nodes; 2], ends: [list.sources, list.destinations] });
    }
    concurrently(graphs.iter().zip(0..), |(edges, turn)| {
        let graph = edges.graph(device)?;
        for (k, op) in messages::OPS.into_iter().enumerate() {
            let reduce = [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min][(k + turn) % 4];
            check_gspmm::<f32>(edges, &graph, op, reduce, [&[7], &[]])?;
        }
        // Every operator with every reducer, while the types and the shapes that are not too large take turns.
        let checks = [check_gspmm::<f32>, check_gspmm::<f64>, check_gspmm::<f16>, check_gspmm::<bf16>];
        let width = |shape: &[usize]| shape.iter().product::<usize>();
        let shapes =
            messages::SHAPES.into_iter().filter(|[a, b]| edges.len() * width(a) * width(b) <= 7_000_000);
        for (k, shapes) in (0..24).zip(shapes.cycle()) {
            let (op, reduce) = (messages::OPS[k / 4], messages::REDUCERS[k % 4]);
            checks[(k + k / 4 + turn) % 4](edges, &graph, op, reduce, shapes)?;
        }
        messages::check_softmax::<f32>(edges, &graph, &[1])
    })
}

fn air_temperatures_have_the_published_likelihoods(device: &Device) -> Result<()> {
    let field = Field::of(&io::read_dense::<f32>(data("fields/e1_airtemp_samples.npy"))?)?;
    let auto = vecchia::Options::default();
    let locations =
        vecchia::Locations::new(&io::read_dense::<f64>(data("fields/e1_airtemp_locs.csv"))?, &auto)?;
    let (mut left, mut random) = (Vec::from_iter(0..240), Random(1));
    let years = Vec::from_iter((0..240).map(|_| left.swap_remove(random.below(left.len()))));
    let (pick, fixed) =
        (|range: &[usize]| field.pick(range.to_vec()), |k| auto.clone().neighbors(k).lambda(0.0));
    let test = pick(&years[180..]).on(device);

    for (count, published) in
        [(180, &[(0, 1.62), (5, -1.13), (20, -1.31)][..]), (40, &[(5, -1.01), (30, 11.8)]), (10, &[])]
    {
        let train = pick(&years[..count]);
        let score = |options: &vecchia::Options| {
            locations.fit(&train.on(device), options)?.mean_negative_log_likelihood(&test)
        };
        for &(neighbors, expected) in published {
            let found = score(&fixed(neighbors))?;
            // An overfitted model's score varies with the years that are drawn.
            assert!(
                (found - expected).abs() < 0.1 * f64::max(1.0, expected),
                "{found} with {neighbors} neighbours"
            );
        }
        let best = (0..40.min(count - 1))
            .map(|neighbors| score(&fixed(neighbors)).unwrap())
            .fold(f64::INFINITY, f64::min);
        assert!(score(&auto)? < best + 0.05, "{} against {best} from {count} years", score(&auto)?);
    }
    let train = pick(&years[..180]);
    assert_optimal(&locations.fit(&train.on(device), &fixed(20))?, &train, |_| [0.0, f64::INFINITY]);
    Ok(())
}
