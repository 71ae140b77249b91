//! Which columns of a table of locations are coordinates.

const LABELS: [&str; 6] = ["index", "site", "station", "node", "no", "number"];

/// These may also end a longer name, such as `site_id`.
const LABEL_ENDINGS: [&str; 4] = ["id", "name", "label", "code"];

/// By the columns' names: on a sphere the longitude and then the latitude, and else all but labels.
///
/// `None` if they are all the columns in order, or if the names do not tell.
pub fn coordinate_columns(names: &[String], sphere: bool) -> Option<Vec<usize>> {
    let names = Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
    let find = |known: &[&str]| names.iter().position(|name| known.contains(&name.as_str()));
    let is_label = |name: &str| {
        LABELS.contains(&name)
            || name.rsplit(['_', ' ']).next().is_some_and(|word| LABEL_ENDINGS.contains(&word))
    };
    let columns = match (sphere, find(&["lon", "long", "lng", "longitude"]), find(&["lat", "latitude"])) {
        (true, Some(longitude), Some(latitude)) => vec![longitude, latitude],
        _ => (0..names.len()).filter(|&column| !is_label(&names[column])).collect(),
    };
    (!columns.is_empty() && !columns.iter().copied().eq(0..names.len())).then_some(columns)
}
