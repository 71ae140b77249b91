//! Edge lists in text: which columns hold the edges, and reading those.

use super::{
    cells::{Cells, Decimals, Headers, for_each_line, is_comment, is_label, is_numbered},
    edges::{EdgeList, node},
    failure::{Failure, Outcome, quoted},
    number::parse_real,
    text::Text,
};

/// What a column's name may start with. No letter may follow a word of under five.
const SOURCE: &[&str] = &["source", "src", "srcid", "srcnode", "from", "fromnode", "head"];
const DESTINATION: &[&str] =
    &["target", "destination", "dest", "dst", "dstid", "dstnode", "to", "tonode", "tail"];
const WEIGHT: &[&str] = &["weight", "edge_weight", "value", "val", "w"];

/// The last line above the edges that may name their columns.
#[derive(Default)]
struct Heading {
    /// Each with its column, in lower case.
    names: Vec<(usize, String)>,
}

impl Heading {
    fn find(&self, words: &[&str]) -> Option<usize> {
        let fits = |name: &str, word: &str| {
            name.strip_prefix(word)
                .is_some_and(|rest| word.len() >= 5 || !rest.starts_with(char::is_alphabetic))
        };
        self.names.iter().find(|(_, name)| words.iter().any(|word| fits(name, word))).map(|name| name.0)
    }

    fn ends(&self) -> Option<[usize; 2]> {
        Some([self.find(SOURCE)?, self.find(DESTINATION)?])
    }
}

/// The columns that are read.
#[derive(Clone, Copy)]
struct Columns {
    ends: [usize; 2],
    weight: Option<usize>,
    /// The most that a line may have.
    count: usize,
}

#[derive(Default)]
struct Reader {
    nodes: Option<usize>,
    heading: Heading,
    headers: Headers,
    columns: Option<Columns>,
    decimals: Decimals,
    list: EdgeList,
}

/// The edges, with ids below `nodes`. The counts of nodes are left to the caller.
pub(super) fn read(text: Text, nodes: Option<usize>) -> Outcome<EdgeList> {
    let mut reader = Reader { nodes, ..Reader::default() };
    for_each_line(text, |cells, line, _| reader.push(cells, line))?;
    if reader.columns.is_none() {
        if let (None, Some(line)) = (reader.heading.ends(), reader.headers.first_line()) {
            return Err(no_edge_follows(line));
        }
        reader.list.notes.push("the file lists no edges".into());
    }
    reader.decimals.check().map(|()| reader.list)
}

fn no_edge_follows(line: usize) -> Failure {
    Failure::on_line(line, "no edge follows these words; nodes must be whole numbers, counted from 0")
}

impl Reader {
    fn push(&mut self, cells: &Cells, line: usize) -> Outcome<()> {
        if is_comment(cells[0].1) {
            if self.columns.is_none() && self.headers.first_line().is_none() {
                let names = cells.iter().map(|cell| name_in(cell.1)).filter(|name| !name.is_empty());
                self.heading.names = names.enumerate().collect();
            }
            return Ok(());
        }
        // networkx ends a line with its edge's attributes.
        let remark = cells
            .iter()
            .skip(2)
            .position(|cell| cell.1 == b"{}" || (cell.1[0] == b'#' && is_comment(cell.1)));
        let cells = &cells[..remark.map_or(cells.len(), |after_two| after_two + 2)];
        if self.columns.is_none() && self.take_header(cells, line)? {
            return Ok(());
        }
        let columns = self.columns.map_or_else(|| self.choose_columns(cells, line), Ok)?;
        self.take_edge(cells, columns, line).map_err(|reason| Failure::on_line(line, reason))
    }

    /// Notes a line above the edges, or returns false if it is their first.
    fn take_header(&mut self, cells: &Cells, line: usize) -> Outcome<bool> {
        let cell = |column| cells.iter().find(|cell| cell.0 == column).map_or(cells[0].1, |cell| cell.1);
        let source = cell(self.heading.ends().map_or(cells[0].0, |ends| ends[0]));
        let is_numbered = cells.len() > 1 && is_numbered(cells);
        if !is_label(source) && !is_numbered {
            return Ok(false);
        }
        if let Some(first) = self.headers.first_line().filter(|_| self.headers.is_full()) {
            return Err(no_edge_follows(first));
        }
        self.headers.push(cells, cells.len(), line);
        let name = |k: usize| {
            if is_numbered && k < 3 {
                [SOURCE, DESTINATION, WEIGHT][k][0].into()
            } else {
                name_in(cells[k].1)
            }
        };
        self.heading.names = (0..cells.len()).map(|k| (cells[k].0, name(k))).collect();
        Ok(true)
    }

    /// From the heading, and the first edge.
    fn choose_columns(&mut self, cells: &Cells, line: usize) -> Outcome<Columns> {
        self.headers.check(cells.len(), "line")?;
        let (heading, notes, count) = (&self.heading, &mut self.list.notes, cells[cells.len() - 1].0 + 1);
        let named = heading.names.last().map_or(0, |name| name.0 + 1);
        let refusal = |reason: String| Err(Failure::on_line(line, reason));
        let by_names = |ends| Columns { ends, weight: heading.find(WEIGHT), count: named };
        let (columns, is_named) = match (heading.ends(), self.headers.first_line(), &heading.names[..], cells)
        {
            (Some(ends), Some(_), ..) if named >= count => (by_names(ends), true),
            (Some(_), Some(_), ..) => {
                return refusal(format!("the header names {named} columns, but this line has {count}"));
            }
            (Some(ends), None, ..) if named == count => (by_names(ends), true),
            (None, Some(_), [first, second, ..], _) if named == count && heading.names.len() <= 3 => {
                (by_names([first.0, second.0]), true)
            }
            (.., [u, v]) => (Columns { ends: [u.0, v.0], weight: None, count }, false),
            (.., [u, v, w]) => (Columns { ends: [u.0, v.0], weight: Some(w.0), count }, false),
            (.., [_]) => {
                return refusal("an edge needs a source and a destination, but there is one number".into());
            }
            _ => {
                return refusal(format!(
                    "there are {} columns; name an edge list's in a header, such as `source target weight time`, or give a matrix as .mtx or .npy",
                    cells.len()
                ));
            }
        };
        let Columns { ends: [source, destination], weight, .. } = columns;
        notes.extend(self.headers.note());
        if [source, destination] != [0, 1] {
            notes.push(format!(
                "the sources are in column {}, and the destinations in {}",
                source + 1,
                destination + 1
            ));
        }
        notes.extend(weight.map(|weight| format!("column {} is taken as the edges' weights", weight + 1)));
        let unused = heading
            .names
            .iter()
            .filter(|name| is_named && !columns.ends.contains(&name.0) && Some(name.0) != weight);
        notes.extend(
            unused.take(5).map(|(_, name)| format!("skipped the column {}", quoted(name.as_bytes()))),
        );
        self.list.weights = weight.map(|_| Vec::new());
        Ok(*self.columns.insert(columns))
    }

    fn take_edge(&mut self, cells: &Cells, columns: Columns, line: usize) -> Result<(), String> {
        if let [.., (last, _)] = cells
            && *last >= columns.count
        {
            return Err(format!(
                "the first edge has {} columns, but this one has {}",
                columns.count,
                last + 1
            ));
        }
        let cell = |column: usize| {
            let found = cells.iter().find(|cell| cell.0 == column).map(|cell| cell.1);
            found.ok_or_else(|| format!("column {} is empty", column + 1))
        };
        let not_a = |what: &str, cell, column: usize| {
            format!("{} in column {} is not a {what}", quoted(cell), column + 1)
        };
        for (column, ids) in
            columns.ends.into_iter().zip([&mut self.list.sources, &mut self.list.destinations])
        {
            let cell = cell(column)?;
            ids.push(node(
                parse_real(cell).ok_or_else(|| not_a("node's number", cell, column))?,
                self.nodes,
            )?);
        }
        if let (Some(column), Some(weights)) = (columns.weight, &mut self.list.weights) {
            let (cell, is_finite) = (cell(column)?, |weight: &f64| weight.is_finite());
            weights.push(
                self.decimals
                    .parse(cell, line)
                    .filter(is_finite)
                    .ok_or_else(|| not_a("finite weight", cell, column))?,
            );
        }
        Ok(())
    }
}

fn name_in(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).trim_start_matches(['#', '%', ' ']).to_lowercase()
}
