//! A field's mean and standard deviation, side by side.

use std::path::Path;

use plotters::{coord::Shift, prelude::*};
use spargo::{Dense, Error, Layout, Result};

use super::{Drawn, FONT, Figure, save};

/// The longer side of a map, in pixels and in the most cells. The shorter has at least a quarter of the pixels.
const SIDE: usize = 600;

/// The longer side of a grid that is made for a map.
const GRID_SIDE: usize = 300;

/// What a map has around it: to the left, to the right with its scale of colours, above, and below.
const MARGINS: [u32; 4] = [100, 150, 50, 60];

pub fn check_map(coordinates: &Dense<f64>) -> Result<()> {
    match coordinates.shape().1 {
        2 => Ok(()),
        width => Err(Error::Invalid(format!("--plot draws maps, which need 2 coordinates, not {width}"))),
    }
}

/// Equal cells along one coordinate, given by the centres of the first and the last.
#[derive(Clone, Copy)]
struct Cells {
    ends: [f64; 2],
    count: usize,
}

impl Cells {
    fn spanning(values: &[f64], count: usize) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let (low, high) =
            (finite().fold(f64::INFINITY, f64::min), finite().fold(f64::NEG_INFINITY, f64::max));
        let pad = if low < high { 0.0 } else { f64::max(0.5, low.abs() * 1e-6) };
        Self { ends: [low - pad, high + pad], count: count.max(2) }
    }

    /// Those of a regular grid that has all these coordinates, if there is one with few enough lines.
    fn of_grid(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let length = sorted[sorted.len() - 1] - sorted[0];
        let steps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 1e-5 * length);
        let cells = Self::spanning(values, 1 + (length / steps.reduce(f64::min)?).round() as usize);
        let is_on_a_line = |&value: &f64| (cells.index(value) - cells.index(value).round()).abs() < 0.1;
        (cells.count <= SIDE && values.iter().all(is_on_a_line)).then_some(cells)
    }

    fn length(self) -> f64 {
        self.ends[1] - self.ends[0]
    }

    fn index(self, value: f64) -> f64 {
        (value - self.ends[0]) / self.length() * (self.count - 1) as f64
    }

    fn at(self, index: f64) -> f64 {
        self.ends[0] + index / (self.count - 1) as f64 * self.length()
    }

    fn range(self) -> std::ops::Range<f64> {
        self.at(-0.5)..self.at(self.count as f64 - 0.5)
    }
}

fn columns(coordinates: &Dense<f64>) -> Result<[Vec<f64>; 2]> {
    let column = |j| (0..coordinates.shape().0).map(|i| coordinates.get(i, j)).collect::<Result<_>>();
    Ok([column(0)?, column(1)?])
}

/// Each side's fraction of the longer. Coordinates of very different extents have different units, and get a square.
fn proportions(columns: &[Vec<f64>; 2]) -> [f64; 2] {
    let [width, height] = columns.each_ref().map(|values| Cells::spanning(values, 2).length());
    let proportions = [width, height].map(|side| side / width.max(height));
    if proportions.iter().all(|&side| side >= 0.25) { proportions } else { [1.0; 2] }
}

/// So many cells along the longer side.
fn cells_over(columns: &[Vec<f64>; 2], side: usize) -> [Cells; 2] {
    let proportions = proportions(columns);
    [0, 1].map(|axis| Cells::spanning(&columns[axis], (side as f64 * proportions[axis]) as usize))
}

/// The points of a regular grid over these.
pub fn grid_over(coordinates: &Dense<f64>) -> Result<Dense<'static, f64>> {
    let [x, y] = cells_over(&columns(coordinates)?, GRID_SIDE);
    // Rounding must not take a latitude past the pole.
    let line = |cells: Cells, k: usize| cells.at(k as f64).min(cells.ends[1]);
    let points = (0..x.count * y.count).flat_map(|k| [line(x, k % x.count), line(y, k / x.count)]);
    Dense::new((x.count * y.count, 2), Layout::RowMajor, Vec::from_iter(points))
}

struct Maps<'a> {
    title: &'a str,
    names: [&'a str; 2],
    cells: [Cells; 2],
    pixels: [u32; 2],
    /// The means and the deviations, averaged in each cell, row after row. An empty cell has NaN.
    averages: [Vec<f64>; 2],
}

/// Draws the means and the deviations at these points, whose coordinates may have names.
pub fn maps(
    path: &Path,
    title: &str,
    names: &[String],
    points: &Dense<f64>,
    fields: [&[f64]; 2],
) -> Result<()> {
    let columns = columns(points)?;
    let cells @ [x, y] = match columns.each_ref().map(|values| Cells::of_grid(values)) {
        [Some(x), Some(y)] => [x, y],
        _ => cells_over(&columns, (columns[0].len().isqrt() / 2).clamp(40, GRID_SIDE)),
    };
    let averages = fields.map(|field| {
        let mut totals = vec![(0.0, 0.0); x.count * y.count];
        for (site, value) in field.iter().enumerate() {
            let [column, row] = [0, 1].map(|axis| cells[axis].index(columns[axis][site]).round() as usize);
            let (sum, count) = &mut totals[row * x.count + column];
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
        totals.into_iter().map(|(sum, count)| sum / count).collect()
    });
    let names = if let [x, y] = names { [&**x, y] } else { ["", ""] };
    let pixels = proportions(&columns).map(|side| (side * SIDE as f64) as u32);
    save(path, &Maps { title, names, cells, pixels, averages })
}

impl Figure for Maps<'_> {
    fn size(&self) -> (u32, u32) {
        let [left, right, above, below] = MARGINS;
        (2 * (left + self.pixels[0] + right), above + self.pixels[1] + below)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn {
        let panels = area.split_evenly((1, 2));
        self.draw_map(&panels[0], "mean", &self.averages[0])?;
        self.draw_map(&panels[1], "standard deviation", &self.averages[1])
    }
}

impl Maps<'_> {
    fn draw_map<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
        what: &str,
        values: &[f64],
    ) -> Drawn {
        const SHADES: usize = 64;
        let ([x, y], [left, _, above, below]) = (self.cells, MARGINS);
        let (map, legend) = area.split_horizontally(left + self.pixels[0]);
        let shades = Cells::spanning(values, SHADES);
        let colour = |shade: f64| ViridisRGB::get_color(shade / (SHADES - 1) as f64).filled();
        let label = |value: &f64| format!("{}", *value as f32);
        area.draw_text(
            &format!("{}: {what}", self.title),
            &(FONT, 20).into_text_style(area),
            (left as i32, 15),
        )?;

        let mut chart = ChartBuilder::on(&map)
            .margin_top(above)
            .x_label_area_size(below)
            .y_label_area_size(left)
            .build_cartesian_2d(x.range(), y.range())?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh()
            .label_style((FONT, 15))
            .x_desc(self.names[0])
            .y_desc(self.names[1])
            .x_labels(5)
            .y_labels(5);
        mesh.x_label_formatter(&label).y_label_formatter(&label).draw()?;
        let corner = |column: usize, row: usize| (x.at(column as f64 - 0.5), y.at(row as f64 - 0.5));
        for (row, line) in values.chunks(x.count).enumerate() {
            let (line, mut column) =
                (Vec::from_iter(line.iter().map(|&value| shades.index(value).round())), 0);
            for run in line.chunk_by(|left, right| left == right) {
                let corners = [corner(column, row), corner(column + run.len(), row + 1)];
                chart.draw_series(run[0].is_finite().then(|| Rectangle::new(corners, colour(run[0]))))?;
                column += run.len();
            }
        }

        let mut scale = ChartBuilder::on(&legend)
            .margin_top(above)
            .margin_bottom(below)
            .margin_left(30)
            .right_y_label_area_size(100)
            .build_cartesian_2d(0..1, shades.range())?;
        scale
            .configure_mesh()
            .disable_mesh()
            .label_style((FONT, 15))
            .y_labels(7)
            .y_label_formatter(&label)
            .draw()?;
        let band = |shade: f64| {
            Rectangle::new([(0, shades.at(shade - 0.5)), (1, shades.at(shade + 0.5))], colour(shade))
        };
        scale.draw_series((0..SHADES).map(|shade| band(shade as f64)))?;
        Ok(())
    }
}
