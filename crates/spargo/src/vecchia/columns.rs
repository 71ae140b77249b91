//! The columns of `T`, and the order in which a fit takes them.

use rayon::prelude::*;

use crate::{
    Device, Pattern, Result, Vector,
    device::host,
    matrix::{Rows, indices::indices_where},
    random::mix,
};

/// Up to this many slots, a class is a multiple of 8 or of a granule. Past it, it is a power of two.
pub(super) const SHORT: usize = 64;

/// Up to this many, each slot saves work.
pub(super) const TINY: usize = 32;

/// Columns with this share of the sites of the one before find most of their samples in a cache.
const ENOUGH_SHARED: f64 = 0.2;

/// Some columns of `T`, or all.
pub(super) struct Columns {
    /// Each row lists a column's sites.
    pub pattern: Pattern,
    /// The position of each column's own site.
    pub diagonals: Vector<'static, u32>,
    pub classes: Vec<Class>,
}

/// Columns of about one size, in an order in which consecutive ones share many sites.
pub(super) struct Class {
    /// None has more entries.
    pub slots: usize,
    pub members: Vector<'static, u32>,
}

impl Columns {
    /// Row `j` must have the site `own(j)`. A GPU compiles a kernel for each class, so a coarse `granule` starts sooner.
    pub fn new(rows: Rows, own: impl Fn(usize) -> usize + Sync, granule: usize) -> Result<Self> {
        let diagonal = |j| rows.find(j, own(j)).expect("the diagonal has been checked") as u32;
        let (diagonals, classes) = (host::tabulate(rows.len(), diagonal)?.into(), classify(&rows, granule)?);
        Ok(Self { pattern: Pattern::on_host(rows, 1), diagonals, classes })
    }

    pub fn to(&self, device: &Device) -> Result<Self> {
        let copy = |class: &Class| Ok(Class { slots: class.slots, members: class.members.to(device)? });
        let classes = self.classes.iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { pattern: self.pattern.to(device)?, diagonals: self.diagonals.to(device)?, classes })
    }

    pub fn rows(&self) -> &Rows {
        self.pattern.rows()
    }

    pub fn len(&self) -> usize {
        self.rows().len()
    }

    pub fn device(&self) -> &Device {
        self.pattern.device()
    }
}

fn classify(rows: &Rows, granule: usize) -> Result<Vec<Class>> {
    let slots = host::tabulate(rows.len(), |j| match rows.range(j).len() {
        size @ ..=TINY => size.next_multiple_of(granule) as u16,
        size @ ..=SHORT => size.next_multiple_of(granule.max(8)) as u16,
        size => size.next_power_of_two() as u16,
    })?;
    let mut counts = vec![0usize; super::MAX_NEIGHBORS + 2];
    slots.iter().for_each(|&slots| counts[usize::from(slots)] += 1);

    // A few shorter columns, as at a grid's edge, join the class above them.
    let mut sizes: Vec<usize> = Vec::new();
    for size in (1..counts.len()).rev().filter(|&size| counts[size] > 0) {
        if sizes.last().is_none_or(|&above| 8 * counts[size] > counts[above]) {
            sizes.push(size);
        }
    }
    let class = |(k, &size): (usize, &usize)| {
        let range = sizes.get(k + 1).map_or(0, |below| below + 1)..=size;
        let members = indices_where(rows.len(), |j| range.contains(&slots[j].into()))?;
        Ok(Class { slots: size, members: bring_together(rows, members)?.into() })
    };
    sizes.iter().enumerate().map(class).collect()
}

/// Two columns have the same site of least hash about as often as they share any one site. So sorting by it makes
/// runs that share most of theirs, however the sites are numbered. That site's own gives runs of such runs.
fn bring_together(rows: &Rows, members: Vec<u32>) -> Result<Vec<u32>> {
    if shared_with_previous(rows, &members) >= ENOUGH_SHARED {
        return Ok(members);
    }
    let least = |j: usize, salt: u64| {
        let hashed =
            rows.row(j).iter().map(|&site| mix(u64::from(site) + (salt << 32)) << 32 | u64::from(site));
        hashed.min().unwrap_or_default() as u32
    };
    let is_whole = rows.len() == rows.width;
    let mut keys = host::tabulate(members.len(), |k| {
        let (j, centre) = (members[k], least(members[k] as usize, 1));
        (if is_whole { least(centre as usize, 1) } else { 0 }, centre, least(j as usize, 2), j)
    })?;
    keys.par_sort_unstable();
    host::tabulate(keys.len(), |k| keys[k].3)
}

/// An estimate of the share of a column's sites that the one before has too.
fn shared_with_previous(rows: &Rows, members: &[u32]) -> f64 {
    const PROBES: usize = 1000;
    let (mut shared, mut total) = (0, 1);
    for pair in members.windows(2).step_by(members.len() / PROBES + 1) {
        let sites = rows.row(pair[1] as usize);
        shared += sites.iter().filter(|&&site| rows.find(pair[0] as usize, site as usize).is_some()).count();
        total += sites.len();
    }
    shared as f64 / total as f64
}
