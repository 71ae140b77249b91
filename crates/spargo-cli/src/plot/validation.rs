use std::path::Path;

use plotters::{coord::Shift, prelude::*};
use spargo::{
    Result,
    vecchia::{Choice, Trial},
};

use super::{ACCENT, Drawn, FONT, Figure, INK, save};

/// Candidates that lose by more than this many nats are cut off, so that the others can be told apart.
const RANGE: f64 = 3.0;

struct Validation<'a> {
    title: &'a str,
    axis: &'static str,
    /// The best candidate at each place on the axis.
    curve: Vec<(f64, f64)>,
    chosen: f64,
}

/// Plots the held-out likelihood against the neighbours, or against λ if those were fixed.
pub fn validation(path: &Path, title: &str, choice: &Choice) -> Result<()> {
    let by_neighbors = choice.trials.iter().any(|trial| trial.neighbors != choice.neighbors);
    let least = choice.trials.iter().map(|trial| trial.lambda).find(|&lambda| lambda > 0.0).unwrap_or(1.0);
    let place = |neighbors, lambda: f64| {
        if by_neighbors { neighbors as f64 } else { lambda.max(least / 10.0).log10() }
    };
    let point = |trials: &[Trial]| {
        let best =
            trials.iter().map(|trial| trial.mean_negative_log_likelihood).fold(f64::INFINITY, f64::min);
        (place(trials[0].neighbors, trials[0].lambda), best)
    };
    let curve =
        choice.trials.chunk_by(|a, b| by_neighbors && a.neighbors == b.neighbors).map(point).collect();
    let axis = if by_neighbors {
        "neighbours, each with its best λ"
    } else {
        "log₁₀ λ; the first point is λ = 0"
    };
    save(path, &Validation { title, axis, curve, chosen: place(choice.neighbors, choice.lambda) })
}

impl Figure for Validation<'_> {
    fn size(&self) -> (u32, u32) {
        (900, 560)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn {
        let losses = || self.curve.iter().map(|point| point.1.min(1e12));
        let low = losses().reduce(f64::min).unwrap_or(0.0);
        let high = losses().fold(low + 0.01, f64::max).min(low + RANGE);
        let [left, right] =
            [self.curve.first(), self.curve.last()].map(|point| point.map_or(0.0, |point| point.0));
        let margin = (high - low) / 20.0;
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 22))
            .margin(20)
            .x_label_area_size(50)
            .y_label_area_size(80)
            .build_cartesian_2d(left - 0.5..right + 0.5, low - margin..high + margin)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 16))
            .x_label_formatter(&|place| format!("{}", (place * 10.0).round() / 10.0 + 0.0))
            .x_desc(self.axis)
            .y_desc("held-out mean negative log-likelihood")
            .draw()?;
        let points = self.curve.iter().map(|&(place, loss)| (place, loss.min(high + margin)));
        chart.draw_series(LineSeries::new(points.clone(), INK.stroke_width(2)))?;
        let dot = |point: (f64, f64)| {
            if point.0 == self.chosen {
                Circle::new(point, 7, ACCENT.filled())
            } else {
                Circle::new(point, 4, INK.filled())
            }
        };
        Ok(chart.draw_series(points.map(dot)).map(drop)?)
    }
}
