//! Plots, as PNG or SVG files.

mod convergence;
mod maps;
mod pattern;
mod validation;

use std::{error::Error as StdError, path::Path};

use plotters::{coord::Shift, prelude::*, style::register_font};
use spargo::{Error, Result, io};

pub use self::{
    convergence::convergence,
    maps::{check_map, grid_over, maps},
    pattern::{Picture, factor, pattern},
    validation::validation,
};

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(24, 74, 140);
const ACCENT: RGBColor = RGBColor(217, 95, 2);

type Drawn = std::result::Result<(), Box<dyn StdError>>;

trait Figure {
    /// In pixels.
    fn size(&self) -> (u32, u32);
    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> Drawn;
}

fn is_svg(path: &Path) -> Result<bool> {
    match path
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
        .as_ref()
        .and_then(|extension| extension.to_str())
    {
        Some("svg") => Ok(true),
        Some("png") => Ok(false),
        _ => Err(Error::Invalid(format!("{}: a plot's name must end in .png or .svg", path.display()))),
    }
}

/// Checks, before long work, that a plot can be saved here.
pub fn check_output(path: &Path) -> Result<()> {
    is_svg(path).and_then(|_| io::check_output(path, io::Output::Bytes))
}

fn save(path: &Path, figure: &impl Figure) -> Result<()> {
    let bytes = render(figure, is_svg(path)?)
        .map_err(|error| Error::Invalid(format!("cannot draw {}: {error}", path.display())))?;
    spargo::io::write_bytes(path, &bytes)
}

fn render(figure: &impl Figure, svg: bool) -> std::result::Result<Vec<u8>, Box<dyn StdError>> {
    fn paint<B: DrawingBackend<ErrorType: 'static>>(figure: &impl Figure, backend: B) -> Drawn {
        let area = backend.into_drawing_area();
        area.fill(&WHITE)?;
        figure.draw(&area)?;
        Ok(area.present()?)
    }
    register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
        .map_err(|_| "the built-in font is damaged")?;
    let (width, height) = figure.size();
    if svg {
        let mut text = String::new();
        paint(figure, SVGBackend::with_string(&mut text, (width, height)))?;
        return Ok(text.into_bytes());
    }
    let (mut pixels, mut file) = (vec![0; (3 * width * height) as usize], Vec::new());
    paint(figure, BitMapBackend::with_buffer(&mut pixels, (width, height)))?;
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    Ok(file)
}
