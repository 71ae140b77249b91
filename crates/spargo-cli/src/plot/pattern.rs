use std::{collections::BTreeSet, path::Path};

use indicatif::HumanCount;
use plotters::{coord::Shift, prelude::*};
use spargo::{
    Pattern, Result,
    cholesky::{Analysis, Options, Ordering},
};

use super::{Drawn, FONT, Figure, INK, save};
use crate::report::count;

/// The side of a plot's picture, in dots.
const PLOT_DOTS: usize = 360;

/// The colour of the entries that a factor has and its matrix lacks.
const FILL: RGBColor = RGBColor(244, 178, 106);

/// A pattern at low resolution: a dot is set if any entry falls in it.
pub struct Picture {
    /// The side of a dot, in rows and in columns.
    step: [usize; 2],
    dots: Vec<Vec<bool>>,
}

impl Picture {
    /// At most `side` dots high and wide.
    pub fn new(pattern: &Pattern, side: usize) -> Self {
        let mut picture = Self::blank(pattern.shape(), side);
        for_each_entry(pattern, |i, j| picture.set(i, j));
        picture
    }

    fn blank((rows, columns): (usize, usize), side: usize) -> Self {
        let step = [rows, columns].map(|len| len.div_ceil(side).max(1));
        Self { step, dots: vec![vec![false; columns.div_ceil(step[1])]; rows.div_ceil(step[0])] }
    }

    fn set(&mut self, row: usize, column: usize) {
        self.dots[row / self.step[0]][column / self.step[1]] = true;
    }

    /// Lines of Braille characters, each of which shows 4 × 2 dots.
    pub fn braille(&self) -> Vec<String> {
        const BITS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
        let character = |rows: &[Vec<bool>], left: usize| {
            let dots = rows.iter().zip(BITS).flat_map(|(row, bits)| row[left..].iter().zip(bits));
            char::from_u32(0x2800 + dots.filter(|dot| *dot.0).map(|dot| dot.1).sum::<u32>()).unwrap_or(' ')
        };
        self.dots
            .chunks(4)
            .map(|rows| (0..rows[0].len()).step_by(2).map(|left| character(rows, left)).collect())
            .collect()
    }
}

fn for_each_entry(pattern: &Pattern, mut visit: impl FnMut(usize, usize)) {
    let b = pattern.block_size();
    for (i, range) in pattern.row_ranges().enumerate() {
        for &j in &pattern.columns()[range] {
            (0..b).for_each(|r| (0..b).for_each(|c| visit(i * b + r, j as usize * b + c)));
        }
    }
}

struct Spy {
    title: String,
    shape: (usize, usize),
    base: usize,
    /// Each is drawn over those before it.
    layers: Vec<(Picture, RGBColor)>,
}

/// Draws where a matrix's entries are, with its rows and columns counted from `base`.
pub fn pattern(path: &Path, name: &str, pattern: &Pattern, base: usize) -> Result<()> {
    let (title, shape) = (format!("{name}, {} entries", count(pattern.nnz())), pattern.shape());
    save(path, &Spy { title, shape, base, layers: vec![(Picture::new(pattern, PLOT_DOTS), INK)] })
}

/// Draws the permuted matrix, over the entries of its factor.
pub fn factor(path: &Path, name: &str, analysis: &Analysis, base: usize) -> Result<()> {
    let (pattern, order) = (analysis.pattern(), analysis.permutation());
    let (shape, mut places) = (pattern.shape(), vec![0; order.len()]);
    order.iter().enumerate().for_each(|(place, &row)| places[row as usize] = place);
    let [mut matrix, mut fill] = [(); 2].map(|()| Picture::blank(shape, PLOT_DOTS));
    for_each_entry(pattern, |i, j| {
        matrix.set(places[i], places[j]);
        matrix.set(places[j], places[i]);
    });

    // The zeros in relaxed supernodes would show only where a dot is a few rows.
    let (step, unrelaxed) =
        (fill.step[0], Options::default().ordering(Ordering::Given(order.into())).relax(false));
    let exact = if step <= 32 { &Analysis::new(pattern, &unrelaxed)? } else { analysis };
    let dots = |rows: &mut dyn Iterator<Item = u32>| {
        BTreeSet::from_iter(rows.map(|row| places[row as usize] / step))
    };
    for supernode in exact.supernodes() {
        let front = dots(&mut supernode.columns().chain(supernode.rows()));
        for j in dots(&mut supernode.columns()) {
            front.range(j..).for_each(|&i| fill.dots[i][j] = true);
        }
    }
    let title =
        format!("{name}, by {}: {} entries in L", analysis.ordering(), HumanCount(analysis.factor_nnz()));
    save(path, &Spy { title, shape, base, layers: vec![(fill, FILL), (matrix, INK)] })
}

impl Figure for Spy {
    fn size(&self) -> (u32, u32) {
        (880, 870)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn {
        let (rows, columns) = self.shape;
        // An entry is a square around its own index. Rows are negated so that they run downwards.
        let edge = |index: usize| (index + self.base) as f64 - 0.5;
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 22))
            .margin(20)
            .margin_right(45)
            .x_label_area_size(50)
            .y_label_area_size(95)
            .build_cartesian_2d(edge(0)..edge(columns.max(1)), -edge(rows.max(1))..-edge(0))?;
        let whole = |index: &f64| if index.fract() == 0.0 { index.abs().to_string() } else { String::new() };
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().label_style((FONT, 16)).x_desc("column").y_desc("row").x_labels(7).y_labels(7);
        mesh.x_label_formatter(&whole).y_label_formatter(&whole).draw()?;

        for (Picture { step, dots }, colour) in &self.layers {
            let corner = |i: usize, j: usize| (edge(columns.min(j * step[1])), -edge(rows.min(i * step[0])));
            for (i, row) in dots.iter().enumerate() {
                let mut j = 0;
                for run in row.chunk_by(|left, right| left == right) {
                    let corners = [corner(i, j), corner(i + 1, j + run.len())];
                    chart.draw_series(run[0].then(|| Rectangle::new(corners, colour.filled())))?;
                    j += run.len();
                }
            }
        }
        Ok(())
    }
}
