use std::path::Path;

use plotters::{coord::Shift, prelude::*};
use spargo::{Pattern, Result};

use super::{Drawn, FONT, Figure, INK, save};
use crate::report::count;

/// The side of a plot's picture, in dots.
const PLOT_DOTS: usize = 360;

/// A pattern at low resolution: a dot is set if any entry falls in it.
pub struct Picture {
    /// The side of a dot, in rows or columns of blocks.
    step: [usize; 2],
    dots: Vec<Vec<bool>>,
}

impl Picture {
    /// At most `side` dots high and wide.
    pub fn new(pattern: &Pattern, side: usize) -> Self {
        let size = [pattern.shape().0, pattern.shape().1].map(|scalars| scalars / pattern.block_size());
        let step = size.map(|blocks| blocks.div_ceil(side).max(1));
        let mut dots = vec![vec![false; size[1].div_ceil(step[1])]; size[0].div_ceil(step[0])];
        for (row, range) in pattern.row_ranges().enumerate() {
            pattern.columns()[range]
                .iter()
                .for_each(|&column| dots[row / step[0]][column as usize / step[1]] = true);
        }
        Self { step, dots }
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

struct Spy<'a> {
    title: String,
    pattern: &'a Pattern,
    base: usize,
}

/// Draws where a matrix's entries are, with its rows and columns counted from `base`.
pub fn pattern(path: &Path, name: &str, pattern: &Pattern, base: usize) -> Result<()> {
    save(path, &Spy { title: format!("{name}, {} entries", count(pattern.nnz())), pattern, base })
}

impl Figure for Spy<'_> {
    fn size(&self) -> (u32, u32) {
        (880, 870)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn {
        let (Picture { step, dots }, (rows, columns)) =
            (Picture::new(self.pattern, PLOT_DOTS), self.pattern.shape());
        // An entry is a square around its own index. Rows are negated so that they run downwards.
        let edge = |index: usize| (index + self.base) as f64 - 0.5;
        let corner = |i: usize, j: usize| {
            let b = self.pattern.block_size();
            (edge(columns.min(j * step[1] * b)), -edge(rows.min(i * step[0] * b)))
        };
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

        for (i, row) in dots.iter().enumerate() {
            let mut j = 0;
            for run in row.chunk_by(|left, right| left == right) {
                chart
                    .draw_series(run[0].then(|| {
                        Rectangle::new([corner(i, j), corner(i + 1, j + run.len())], INK.filled())
                    }))?;
                j += run.len();
            }
        }
        Ok(())
    }
}
