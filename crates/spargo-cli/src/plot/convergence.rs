use std::path::Path;

use plotters::{coord::Shift, prelude::*};
use spargo::{Report, Result};

use super::{ACCENT, Drawn, FONT, Figure, INK, save};

const COLOURS: [RGBColor; 3] = [INK, ACCENT, RGBColor(27, 158, 119)];

/// A residual of zero is drawn at this power of ten.
const LOWEST_EXPONENT: f64 = -17.0;

struct Convergence<'a> {
    title: &'a str,
    /// Each method's name, and its points: the iteration, and the relative residual's logarithm.
    curves: Vec<(String, Vec<(f64, f64)>)>,
    tolerance: f64,
}

/// Plots the relative residual against the iterations, for each method that ran. A direct solve is one step.
pub fn convergence(path: &Path, name: &str, report: &Report) -> Result<()> {
    let exponent = |residual: f64| (residual.log10() - report.rhs_norm.log10()).max(LOWEST_EXPONENT);
    let (mut curves, mut before) = (Vec::new(), 0.0);
    for attempt in &report.attempts {
        let points = attempt.history.iter().map(|step| (before + step.iteration, exponent(step.residual)));
        curves.push((attempt.method.to_string(), points.collect()));
        before += attempt.iterations;
    }
    if curves.is_empty() {
        let reached = report.relative_residual.log10().clamp(LOWEST_EXPONENT, 0.0);
        curves.push((report.method.to_string(), vec![(0.0, 0.0), (1.0, reached)]));
    }
    let title = report.preconditioner.as_ref().map_or(name.into(), |m| format!("{name}, preconditioner {m}"));
    save(path, &Convergence { title: &title, curves, tolerance: exponent(report.tolerance) })
}

impl Figure for Convergence<'_> {
    fn size(&self) -> (u32, u32) {
        (900, 560)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn {
        let points = || self.curves.iter().flat_map(|curve| &curve.1);
        let last = points().fold(1.0, |last, point| point.0.max(last));
        let low = points().fold(self.tolerance, |low, point| point.1.min(low)).min(-1.0);
        let high = points().fold(0.0, |high, point| point.1.max(high)).max(self.tolerance).min(320.0);
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 22))
            .margin(20)
            .x_label_area_size(50)
            .y_label_area_size(80)
            .build_cartesian_2d(0.0..last, (low - 0.3).floor()..high + 0.3)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 16))
            .x_desc("iteration")
            .y_desc("‖b − Ax‖ / ‖b‖")
            .x_label_formatter(&|iteration| format!("{}", (iteration * 100.0).round() / 100.0))
            .y_label_formatter(&|exponent| {
                if (exponent - exponent.round()).abs() < 1e-6 {
                    format!("1e{}", exponent.round() as i32)
                } else {
                    String::new()
                }
            })
            .draw()?;

        let tolerance = ("tolerance".into(), vec![(0.0, self.tolerance), (last, self.tolerance)]);
        let styles = COLOURS.into_iter().cycle().map(|colour| colour.stroke_width(2));
        for ((name, points), style) in
            self.curves.iter().zip(styles).chain([(&tolerance, RGBColor(130, 130, 130).stroke_width(1))])
        {
            let series = chart.draw_series(LineSeries::new(points.iter().copied(), style))?;
            series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        Ok(legend
            .position(SeriesLabelPosition::UpperRight)
            .label_font((FONT, 16))
            .background_style(WHITE.mix(0.8))
            .draw()?)
    }
}
