//! What a column's name says of its role.

use heck::ToSnakeCase;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Role {
    /// The column has no name, or one that only numbers it, such as `V2`.
    Unnamed,
    Unknown,
    /// Text, or the names of the rows.
    Label,
    /// Numbers that tell the rows apart, and others that describe them.
    Id,
    Tag,
    Time,
    Source,
    Target,
    Weight,
    Longitude,
    Latitude,
    Axis,
}

impl Role {
    pub fn may_be_label(self) -> bool {
        matches!(self, Self::Label | Self::Id | Self::Tag | Self::Time)
    }
}

/// Each role's whole names, and the words that give it to any name that has them. The first that fits decides.
const ROLES: [(Role, &str, &str); 10] = [
    (Role::Label, "unnamed0 rownames", ""),
    (Role::Longitude, "", "lon lons long lng longitude xlon xlong"),
    (Role::Latitude, "", "lat lats latitude xlat"),
    (Role::Weight, "w val value", "weight weights"),
    (Role::Time, "t yr month day hour minute quarter week", "time date datetime timestamp year"),
    (Role::Source, "fromid fromnode srcid srcnode", "source sources src from head origin sender start"),
    (Role::Target, "toid tonode dstid dstnode", "target targets destination dest dst to tail receiver end"),
    (Role::Tag, "no nr number relation", "name label code type"),
    (Role::Id, "index idx site station stn node vertex fid gid objectid nodeid", "id"),
    (Role::Axis, "x y z xm ym zm xkm ykm zkm xcoord ycoord zcoord east north easting northing", ""),
];

pub(in crate::io) fn role_of(name: &str) -> Role {
    // `decimalLatitude (°N)` becomes `decimal_latitude_n`.
    let words = name.to_snake_case();
    let joined = words.replace('_', "");
    let has = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    let fits = |whole, parts| has(whole, &joined) || words.split('_').any(|word| has(parts, word));
    ROLES.iter().find(|(_, whole, parts)| fits(whole, parts)).map_or(Role::Unknown, |found| found.0)
}

/// Whether names are the same but for a count from 0 or from 1, as `V1`, `V2` or `0`, `1` are.
pub(in crate::io) fn only_count<S: AsRef<str>>(names: &[S]) -> bool {
    let stem = names.first().map_or("", |name| name.as_ref().trim_end_matches(char::is_numeric));
    let numbers = names.iter().map(|name| name.as_ref().strip_prefix(stem).and_then(super::digits));
    [0, 1].into_iter().any(|first| numbers.clone().eq((first..first + names.len()).map(Some)))
}
