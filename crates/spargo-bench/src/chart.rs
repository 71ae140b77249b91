//! The chart of speed-ups, as SVG: a row for each kind of work, and a dot for each case on a logarithmic axis.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::record::Record;

/// The work in words, its file of results, and its phase.
type Row = (&'static str, &'static str, &'static str);

const SECTIONS: [(&str, &[Row]); 4] = [
    ("Whole solves on an H100", WHOLE_ON_GPU),
    ("Whole solves on two CPU cores", WHOLE_ON_CPU),
    ("Single steps on an H100", STEPS_ON_GPU),
    ("Single steps on two CPU cores", STEPS_ON_CPU),
];

const WHOLE_ON_GPU: &[Row] = &[
    ("Multigrid, chosen by auto", "multigrid-h100", "auto"),
    ("Sparse Cholesky", "cholesky-h100", "first-solution"),
    ("LDLᵀ: large grids", "ldl-h100", "whole"),
    ("LDLᵀ: real matrices", "ldl-real-h100", "whole"),
    ("LU: large grids", "lu-h100", "whole"),
    ("LU: real matrices", "lu-real-h100", "whole"),
];

const WHOLE_ON_CPU: &[Row] = &[
    ("Multigrid, chosen by auto", "multigrid-cpu", "auto"),
    ("Multigrid on two MPI ranks", "distributed-cpu", "whole"),
    ("BiCGSTAB with ILU(0)", "ilu-cpu", "whole"),
    ("Sparse Cholesky", "cholesky-cpu", "first-solution"),
    ("LDLᵀ", "ldl-cpu", "whole"),
    ("LU", "lu-cpu", "whole"),
];

const STEPS_ON_GPU: &[Row] = &[
    ("ILU(0): analysis", "ilu-h100", "analyze"),
    ("ILU(0): factorization", "ilu-h100", "factor"),
    ("ILU(0): triangular solves", "ilu-h100", "apply"),
    ("Sparse Cholesky: analysis", "analysis-h100", "analysis"),
    ("Sparse Cholesky: factorization", "cholesky-h100", "numeric"),
    ("Sparse Cholesky: a solve", "cholesky-h100", "substitution"),
    ("LDLᵀ: factorization", "ldl-h100", "factor"),
    ("LDLᵀ: a refined solve", "ldl-h100", "solve"),
    ("LU: factorization", "lu-h100", "factor"),
    ("LU: a refined solve", "lu-h100", "solve"),
    ("Dense Cholesky", "dense-h100", "cholesky"),
    ("Dense Cholesky: batches", "dense-h100", "batch"),
    ("SpMM", "graph-h100", "sum"),
    ("SpMM: shuffled edge ids", "graph-h100", "shuffled"),
    ("SDDMM", "graph-h100", "sddmm"),
    ("A graph network's training step", "python-h100", "step"),
    ("Vecchia fit", "vecchia-h100", "fit"),
];

const STEPS_ON_CPU: &[Row] = &[
    ("Sparse Cholesky: analysis", "analysis-cpu", "analysis"),
    ("Sparse Cholesky: factorization", "cholesky-cpu", "numeric"),
    ("Sparse Cholesky: a solve", "cholesky-cpu", "substitution"),
    ("LDLᵀ: factorization", "ldl-cpu", "factor"),
    ("LDLᵀ: a refined solve", "ldl-cpu", "solve"),
    ("LU: factorization", "lu-cpu", "factor"),
    ("LU: a refined solve", "lu-cpu", "solve"),
    ("Dense Cholesky", "dense-cpu", "cholesky"),
    ("Dense Cholesky: batches", "dense-cpu", "batch"),
    ("SpMM", "graph-cpu", "sum"),
    ("SpMM: unaligned features", "graph-cpu", "unaligned"),
    ("SpMM: shuffled edge ids", "graph-cpu", "shuffled"),
    ("Vecchia fit", "vecchia-cpu", "fit"),
];

const TICKS: [f64; 8] = [0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];

// In pixels.
const WIDTH: usize = 960;
const ROW_HEIGHT: usize = 21;
const PEER_COLUMN: usize = 290;
const PARITY: f64 = 640.0;
const DOUBLING: f64 = 62.0;

const WIN: &str = "#184a8c";
const LOSS: &str = "#d95f02";

fn position(speed_up: f64) -> f64 {
    PARITY + DOUBLING * speed_up.log2()
}

fn text(x: f64, y: usize, attributes: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{}' {attributes}>{words}</text>\n", y + 4)
}

/// A case beyond the axis stands at its end. The best and the worst of a row then get their figure.
fn dot(speed_up: f64, is_extreme: bool, y: usize) -> String {
    let shown = speed_up.clamp(TICKS[0], TICKS[TICKS.len() - 1]);
    let (x, colour) = (position(shown), if speed_up < 1.0 { LOSS } else { WIN });
    let words = if speed_up < 1.0 { format!("← {speed_up:.2}×") } else { format!("→ {speed_up:.0}×") };
    let figure =
        (is_extreme && shown != speed_up).then(|| text(x + 8.0, y, &format!("fill='{colour}'"), &words));
    format!(
        "<circle cx='{x:.1}' cy='{y}' r='4' fill='{colour}' opacity='0.7'/>\n{}",
        figure.unwrap_or_default()
    )
}

pub fn draw(records: impl Fn(&str) -> Result<Vec<Record>>) -> Result<String> {
    let (mut body, mut y) = (String::new(), 0);
    for (title, rows) in SECTIONS {
        y += ROW_HEIGHT;
        body += &text(10.0, y, "font-weight='bold'", title);
        body += &text(PEER_COLUMN as f64, y, "font-weight='bold'", "beside");
        for tick in TICKS {
            let (x, colour) = (position(tick), if tick == 1.0 { "#444" } else { "#ddd" });
            body += &text(x, y, "text-anchor='middle'", &format!("{tick}×"));
            body += &format!(
                "<path d='M{x} {}v{}' stroke='{colour}'/>\n",
                y + ROW_HEIGHT / 2,
                rows.len() * ROW_HEIGHT
            );
        }
        for &(work, results, phase) in rows {
            let timed = records(results)?.into_iter().filter(|record| record.phase == phase);
            let cases = Vec::from_iter(timed.filter_map(|it| Some((it.peer?, it.peer_ms? / it.ms))));
            ensure!(!cases.is_empty(), "{results} has no {phase} beside a peer");
            y += ROW_HEIGHT;
            body += &text(10.0, y, "", work);
            let peers = BTreeSet::from_iter(cases.iter().map(|case| &*case.0));
            body += &text(PEER_COLUMN as f64, y, "fill='#666'", &Vec::from_iter(peers).join(" or "));
            let is_extreme =
                |it: f64| cases.iter().all(|case| case.1 <= it) || cases.iter().all(|case| case.1 >= it);
            body.extend(cases.iter().map(|case| dot(case.1, is_extreme(case.1), y)));
        }
        y += ROW_HEIGHT / 2;
    }
    let style = "font-family='sans-serif' font-size='13' fill='#222'";
    Ok(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' {style}>\n<rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n",
        y + ROW_HEIGHT / 2
    ))
}

#[test]
fn a_loss_stands_left_of_parity_in_its_own_colour() {
    assert!(
        dot(0.5, false, 0).contains(&format!("cx='{:.1}' cy='0' r='4' fill='{LOSS}'", PARITY - DOUBLING))
    );
    assert!(
        dot(2.0, false, 0).contains(WIN)
            && dot(0.02, true, 0).contains("0.02×")
            && dot(99.0, true, 0).contains("99×")
    );
}
