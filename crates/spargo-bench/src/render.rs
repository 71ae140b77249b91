//! Markdown tables from records.
//!
//! A table stands between the lines `<!-- table NAME: COLUMN... -->` and `<!-- end -->`. It has a row for each case and
//! thread count in `results/NAME.jsonl`, beside the page. A column is a phase, or a phase and one of its figures, as in `solve.iterations`.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};

use crate::{chart, record::Record};

pub fn rewrite(page: &Path) -> Result<()> {
    let read =
        |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
    let records = |name: &str| {
        let lines = read(&page.with_file_name(format!("results/{name}.jsonl")))?;
        Ok(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    };
    spargo::io::write_bytes(page.with_file_name("speed-ups.svg"), chart::draw(records)?.as_bytes())?;
    Ok(spargo::io::write_bytes(page, render(&read(page)?, records)?.as_bytes())?)
}

fn render(mut page: &str, records: impl Fn(&str) -> Result<Vec<Record>>) -> Result<String> {
    let mut rendered = String::new();
    while let Some((before, rest)) = page.split_once("<!-- table ") {
        let (request, rest) = rest.split_once(" -->").context("a table's marker is not closed")?;
        let (name, columns) = request.split_once(": ").context("a table's marker names no results")?;
        rendered += &format!(
            "{before}<!-- table {request} -->\n{}",
            table(&records(name)?, &columns.split(' ').collect::<Vec<_>>())?
        );
        page = &rest[rest.find("<!-- end -->").context("a table has no end")?..];
    }
    Ok(rendered + page)
}

fn table(records: &[Record], columns: &[&str]) -> Result<String> {
    let columns: Vec<_> =
        columns.iter().map(|column| column.split_once('.').unwrap_or((column, ""))).collect();
    let leading: Vec<_> = records.iter().filter(|record| record.phase == columns[0].0).collect();
    let varies = leading.iter().any(|record| record.threads != leading[0].threads);
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let heading = |&(phase, figure): &(&str, &str)| {
        if matches!(figure, "" | "multiple") { phase.into() } else { figure.replace('_', " ") }
    };
    let mut table =
        line(if varies { "case, threads" } else { "case" }, columns.iter().map(heading).collect());
    table += &line("---", vec!["--:".into(); columns.len()]);
    for Record { case, threads, .. } in leading {
        let find = |phase| {
            records
                .iter()
                .find(|record| (&record.case, &record.threads, &*record.phase) == (case, threads, phase))
        };
        let cells = columns
            .iter()
            .map(|&(phase, figure)| find(phase).map_or(Ok(String::new()), |record| cell(record, figure)));
        table += &line(
            &if varies { format!("{case}, {threads}") } else { case.clone() },
            cells.collect::<Result<_>>()?,
        );
    }
    Ok(table)
}

fn cell(record: &Record, figure: &str) -> Result<String> {
    let Record { ms, peer_ms, iterations, peer_iterations, bandwidth_share, memory_ratio, .. } = *record;
    let cell = match figure {
        "" => Some(peer_ms.map_or(digits(ms), |peer| {
            let decimals = if peer < 1.5 * ms { 2 } else { 1 };
            format!("{} / {} = **{:.decimals$}×**", digits(peer), digits(ms), peer / ms)
        })),
        "multiple" => {
            peer_ms.map(|peer| format!("{} / {} = **{:.2}×**", digits(ms), digits(peer), ms / peer))
        }
        "iterations" => {
            iterations.map(|ours| peer_iterations.map_or(ours.to_string(), |peer| format!("{peer} / {ours}")))
        }
        "complexity" => record.operator_complexity.map(|complexity| format!("{complexity:.2}")),
        "method" => record.method.clone(),
        "peer" => record.peer.clone(),
        "per_iteration" => iterations.map(|iterations| digits(ms / iterations)),
        "bandwidth" => bandwidth_share.map(|share| format!("{:.0}%", 100.0 * share)),
        "memory" => memory_ratio.map(|ratio| format!("{ratio:.2}×")),
        "of_predicted" => record.prediction_ratio.map(|ratio| format!("{:.0}%", 100.0 * ratio)),
        "error" => record.error.map(|ours| {
            record.peer_error.map_or(format!("{ours:.1e}"), |peer| format!("{peer:.1e} / {ours:.1e}"))
        }),
        "flops" => record
            .flops
            .zip(record.peer_flops)
            .map(|(ours, peer)| format!("{ours:.2e} / {peer:.2e} = **{:.2}**", ours / peer)),
        "megabytes" => record
            .megabytes
            .zip(record.peer_megabytes)
            .map(|(ours, peer)| format!("{peer:.0} / {ours:.0} = **{:.1}×**", peer / ours)),
        "peak_MB" => record.megabytes.map(digits),
        "exchanges" => record.exchanges.map(|count| count.to_string()),
        "gathers" => record.gathers.map(|count| count.to_string()),
        "messages" => record.messages.map(|count| count.to_string()),
        "kilobytes" => record.kilobytes.map(|sent| format!("{sent:.0}")),
        "microseconds" => Some(digits(1e3 * ms)),
        _ => bail!("a record has no figure {figure:?}"),
    };
    Ok(cell.unwrap_or_default())
}

/// Three significant digits.
fn digits(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
}

#[test]
fn a_table_is_replaced_and_the_rest_kept() {
    let record = |phase, ms| Record::new("cube", phase, ms, &spargo::Device::cpu());
    let records = |_: &str| {
        Ok(vec![
            record("apply", 0.5).beside("PETSc", Some(2.0)),
            Record { iterations: Some(4.0), ..record("solve", 50.0) },
        ])
    };
    let marker = "a\n<!-- table cpu: apply solve.per_iteration -->\n";
    let table =
        "| case | apply | per iteration |\n| --- | --: | --: |\n| cube | 2.00 / 0.500 = **4.0×** | 12.5 |\n";
    assert_eq!(
        render(&format!("{marker}old\n<!-- end -->\nb"), records).unwrap(),
        format!("{marker}{table}<!-- end -->\nb")
    );
}
