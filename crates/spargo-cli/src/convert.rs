//! `spargo convert`.

use serde_json::json;
use spargo::{Result, io};

use crate::{
    arguments::Convert,
    console::Console,
    files::Inputs,
    input::Input,
    report::{Report, count},
};

pub fn run(arguments: &Convert, report: &mut Report, console: &Console) -> Result<()> {
    let output = &arguments.output;
    io::check_output(output, io::Output::Dense)?;
    let inputs =
        Inputs::new(&[Some(&arguments.input)], &[("the copy", Some(output))], &arguments.tables, console)?
            .symmetric(&arguments.input, arguments.triangle.symmetric)?;
    let input = Input::open_with(&arguments.input, |reader, path| reader.matrix(path), &inputs, report)?;
    let ((rows, columns), batch) = (input.shape(), input.batch_count());
    match input {
        Input::File(file) => file.write(output, &console.progress)?,
        Input::Gallery(matrix) => io::write_sparse(output, &matrix)?,
        Input::ComplexGallery(matrix) => io::write_sparse(output, &matrix)?,
    }
    report.fields(json!({ "rows": rows, "columns": columns, "output": output.to_string_lossy() }));
    batch.inspect(|&batch| report.field("batch", batch));
    let batch = batch.map_or(String::new(), |batch| format!("{} of ", count(batch)));
    report.line("wrote", format_args!("{}, {batch}{} × {}", output.display(), count(rows), count(columns)));
    Ok(())
}
