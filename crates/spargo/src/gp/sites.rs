//! What the user knows of some sites, other than their values.

use rayon::prelude::*;

use crate::{
    Dense, Device, Error, Real, Result,
    device::host,
    error::require,
    io::matching::{are_placeholders, have_some_in_common, places_of},
    matrix,
    names::counted,
    random::mix,
};

/// The coordinates of some sites, and perhaps their covariates, on the host.
#[derive(Clone, Debug)]
pub struct Sites {
    pub(super) coordinates: Table,
    pub(super) covariates: Table,
}

/// A row for each site.
#[derive(Clone, Debug)]
pub(super) struct Table {
    pub rows: usize,
    pub width: usize,
    pub entries: Vec<f64>,
    /// One for each column, or none.
    pub names: Vec<String>,
}

impl Sites {
    /// Takes a row of coordinates for each site. They may repeat.
    pub fn new<T: Real>(coordinates: &Dense<T>) -> Result<Self> {
        let (rows, width) = coordinates.shape();
        require!(rows > 0 && width > 0, "the coordinates are empty: {rows} × {width}");
        matrix::check_dimensions(rows, rows)?;
        Ok(Self { coordinates: Table::of(coordinates)?, covariates: Table::new(rows, 0, |_, _| 0.0)? })
    }

    /// Adds a row of covariates for each site, in which the trend is linear.
    pub fn with_covariates<T: Real>(self, covariates: &Dense<T>) -> Result<Self> {
        let (rows, sites) = (covariates.shape().0, self.len());
        require!(rows == sites, "the covariates have {}, but there are {sites} sites", counted(rows, "row"));
        Ok(Self { covariates: Table::of(covariates)?, ..self })
    }

    /// Names the columns, unless a list is empty. A model keeps the names, and matches those of later sites in any order.
    pub fn with_names(mut self, coordinates: &[String], covariates: &[String]) -> Result<Self> {
        for (table, names) in [(&mut self.coordinates, coordinates), (&mut self.covariates, covariates)] {
            let (count, width) = (names.len(), table.width);
            require!(
                count == 0 || count == width,
                "there are {count} names for {}",
                counted(width, "column")
            );
            table.names = if are_placeholders(names) { Vec::new() } else { names.to_vec() };
        }
        Ok(self)
    }

    pub(super) fn len(&self) -> usize {
        self.coordinates.rows
    }

    /// Checks the rows that count.
    pub(super) fn check_finite(&self, counts: impl Fn(usize) -> bool) -> Result<()> {
        let tables =
            [(&self.coordinates, "the array of coordinates"), (&self.covariates, "the array of covariates")];
        for (Table { entries, width, .. }, name) in tables {
            if let Some(k) = (0..entries.len()).find(|&k| !entries[k].is_finite() && counts(k / width)) {
                return Err(Error::not_finite(name, k / width, k % width));
            }
        }
        Ok(())
    }
}

impl Table {
    pub fn new(rows: usize, width: usize, entry: impl Fn(usize, usize) -> f64 + Sync) -> Result<Self> {
        let entries = host::tabulate(rows * width, |k| entry(k / width, k % width))?;
        Ok(Self { rows, width, entries, names: Vec::new() })
    }

    fn of<T: Real>(matrix: &Dense<T>) -> Result<Self> {
        let (on_host, (rows, width)) = (matrix.to(&Device::cpu())?, matrix.shape());
        let entry = on_host.entries()?;
        Self::new(rows, width, |i, j| entry(i, j).to_f64())
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.width..][..self.width]
    }

    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> + Clone {
        (0..self.rows).map(move |i| self.entries[i * self.width + j])
    }

    /// These rows, in this order.
    pub fn select(&self, rows: &[u32]) -> Result<Self> {
        let table = Self::new(rows.len(), self.width, |i, j| self.row(rows[i] as usize)[j])?;
        Ok(Self { names: self.names.clone(), ..table })
    }

    /// For each row, the first that is equal to it.
    pub fn first_equal_rows(&self) -> Result<Vec<u32>> {
        // Adding 0 turns −0 into 0.
        let hash = |i: usize| self.row(i).iter().fold(1, |hash, x| mix(hash ^ (x + 0.0).to_bits()));
        let mut by_hash = host::tabulate(self.rows, |i| (hash(i), i))?;
        by_hash.par_sort_unstable();
        let mut firsts = host::tabulate(self.rows, |i| i as u32)?;
        for pair in by_hash.windows(2) {
            let [(earlier_hash, earlier), (hash, i)] = [pair[0], pair[1]];
            if hash == earlier_hash && self.row(i) == self.row(earlier) {
                firsts[i] = firsts[earlier];
            }
        }
        Ok(firsts)
    }

    /// With its columns in the order of a model's, which has `width` of this `kind`. They go by position unless some name is the model's.
    pub fn matched(&self, names: &[String], width: usize, kind: &str) -> Result<Self> {
        require!(
            self.width == width,
            "the model has {}{}, but the new sites have {}",
            counted(width, kind),
            if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) },
            self.width
        );
        if !have_some_in_common(names, &self.names) {
            return Ok(self.clone());
        }
        let columns = places_of(names, &self.names).map_err(|name| {
            Error::Invalid(format!(
                "the model has the {kind} {name:?}, which the new sites must have exactly once"
            ))
        })?;
        Self::new(self.rows, width, |i, j| self.row(i)[columns[j]])
    }
}

/// The middle of some numbers' interval, and half its length.
pub(super) fn middle_and_radius(numbers: impl Iterator<Item = f64>) -> (f64, f64) {
    let (low, high) =
        numbers.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
    (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0)
}
