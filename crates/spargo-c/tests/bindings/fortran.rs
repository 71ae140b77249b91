//! The Fortran module, from the header's declarations. Each function is wrapped in one that takes Fortran's own strings and integers.

/// What cannot be translated by rule. The frame has the functions that return strings, and `spargo_mpi.c` supplies the communicator.
const BY_HAND: [&str; 5] =
    ["spargo_last_error", "spargo_version", "spargo_ranks_create", "spargo_communicator", "spargo_message"];

/// The arguments that may be NULL, by their function, or with `""` in any.
const OPTIONAL: [(&str, &[&str]); 6] = [
    ("", &["options", "device", "failed_rows"]),
    ("spargo_gspmm", &["lhs", "rhs"]),
    ("spargo_factor_size", &["nnz", "perturbed_pivots"]),
    ("spargo_factor_inertia", &["positive", "negative", "zero"]),
    ("spargo_factor_log_determinant", &["log_determinant", "sign"]),
    ("spargo_factor_selected_inverse", &["values", "diagonal"]),
];

/// The pointers that take one number. Any other pointer to numbers is an array.
const SINGLE: [&str; 7] =
    ["nnz", "perturbed_pivots", "positive", "negative", "zero", "log_determinant", "sign"];

/// The sizes that may pass 2³¹.
const LONG: [&str; 4] = ["num_entries", "num_edges", "a_spacing", "b_spacing"];

pub fn module(header: &str) -> String {
    let (mut declarations, mut functions, mut handles) = (String::new(), String::new(), Vec::new());
    let constant =
        |name: &str, value: &str| format!("    integer(c_int), parameter, public :: {name} = {value}\n");
    for line in header.lines().filter_map(|line| line.strip_prefix("#define ")) {
        declarations.extend(line.split_once(' ').map(|(name, value)| constant(name, value)));
    }
    for declaration in top_level_declarations(header) {
        let (head, members) = declaration.split_once(['{', '(']).unwrap_or((&declaration, ""));
        let (members, tail) = members.rsplit_once(['}', ')']).unwrap_or_default();
        // An enum or a struct with members is named after them.
        let name = split_name(if tail.is_empty() { head } else { tail }).1;
        match Vec::from_iter(head.split_whitespace())[..] {
            _ if BY_HAND.contains(&name) => {}
            ["typedef", "enum"] => {
                let values = members.split(',').filter_map(|member| member.split_once('='));
                declarations.extend(values.map(|(name, value)| constant(name.trim(), value.trim())));
            }
            ["typedef", "struct", _, _] => {
                handles.push(name.to_string());
                declarations += &derived_type(name, ["type(c_ptr) :: handle = c_null_ptr".into()]);
            }
            ["typedef", "struct"] => {
                declarations += &derived_type(name, members.split_terminator(';').filter_map(component))
            }
            ["typedef", ..] => {}
            _ => {
                declarations += &format!("    public :: {name}\n");
                functions += &function(name, split_name(head).0, members, &handles);
            }
        }
    }
    include_str!("frame.f90.in").replace("@DECLARATIONS@", &declarations).replace("@FUNCTIONS@", &functions)
}

/// Each on one line, without comments, directives and the semicolon that ends it.
fn top_level_declarations(header: &str) -> Vec<String> {
    let is_code =
        |line: &&str| !line.starts_with("//") && !line.starts_with('#') && !line.contains("extern \"C\"");
    let (mut declarations, mut current) = (Vec::new(), String::new());
    for line in header.lines().map(str::trim).filter(is_code) {
        current += &format!("{line} ");
        if line.ends_with(';') && current.contains('{') == current.contains('}') {
            declarations.push(std::mem::take(&mut current).trim().trim_end_matches(';').to_string());
        }
    }
    declarations
}

/// The type and the name in `const void *values`.
fn split_name(declaration: &str) -> (&str, &str) {
    let declaration = declaration.trim();
    let (kind, name) = declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |end| end + 1));
    (kind.trim(), name)
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "double" => "real(c_double)",
        "int64_t" => "integer(c_int64_t)",
        "char" => "character(kind=c_char)",
        "int" | "spargo_status" => "integer(c_int)",
        "spargo_value_type" | "spargo_index_type" | "spargo_layout" | "spargo_triangle"
        | "spargo_symmetry" => "integer(c_int)",
        _ => panic!("the type {c_type:?} has no translation"),
    }
}

fn component(member: &str) -> Option<String> {
    let (c_type, name) = split_name(member);
    (!name.is_empty()).then(|| format!("{} :: {}", number(c_type), name.replace('[', "(").replace(']', ")")))
}

fn derived_type(name: &str, components: impl IntoIterator<Item = String>) -> String {
    let components = String::from_iter(components.into_iter().map(|line| format!("        {line}\n")));
    format!("\n    type, bind(c), public :: {name}\n{components}    end type {name}\n\n")
}

/// How the wrapper declares an argument, how the interface to C does, and what the one passes to the other.
struct Argument {
    name: String,
    in_wrapper: String,
    in_interface: String,
    passed: String,
}

fn argument(function: &str, declaration: &str, handles: &[String]) -> Argument {
    let (c_type, name) = split_name(declaration);
    let is_optional = OPTIONAL.iter().any(|(of, names)| ["", function].contains(of) && names.contains(&name));
    let optional = if is_optional { ", optional" } else { "" };
    let intent = if c_type.starts_with("const ") { "in" } else { "inout" };
    let target = c_type.trim_start_matches("const ").trim_end_matches([' ', '*']);
    let is_handle = handles.iter().any(|handle| handle == target);

    let by_value = |kind: &str| format!("{kind}, value, intent(in) :: {name}");
    let converted =
        |in_wrapper, in_interface, passed| Argument { name: name.into(), in_wrapper, in_interface, passed };
    let as_it_is = |declared: String| converted(declared.clone(), declared, name.into());
    match (target, c_type.matches('*').count()) {
        ("int64_t", 0) if !LONG.contains(&name) => converted(
            format!("integer, intent(in) :: {name}"),
            by_value(number(target)),
            format!("int({name}, c_int64_t)"),
        ),
        ("spargo_progress", 0) => as_it_is(by_value("type(c_funptr)")),
        (_, 0) => as_it_is(by_value(number(target))),
        (_, 1) if is_handle && function.ends_with("_destroy") => converted(
            format!("type({target}), intent(inout) :: {name}"),
            by_value("type(c_ptr)"),
            format!("{name}%handle"),
        ),
        (_, 1) if is_handle => converted(
            format!("type({target}), intent(in) :: {name}"),
            by_value("type(c_ptr)"),
            format!("{name}%handle"),
        ),
        (_, 2) => as_it_is(format!("type({target}), intent(out) :: {name}")),
        ("char", _) => converted(
            format!("character(len=*), intent(in){optional} :: {name}"),
            format!("character(kind=c_char), intent(in) :: {name}(*)"),
            format!("to_c({name})"),
        ),
        ("void", _) if ["stream", "context"].contains(&name) => as_it_is(by_value("type(c_ptr)")),
        ("void", _) => {
            let extent = if SINGLE.contains(&name) { "" } else { "(*)" };
            as_it_is(format!("type(*), intent({intent}){optional} :: {name}{extent}"))
        }
        ("double" | "int64_t", _) if !SINGLE.contains(&name) => {
            as_it_is(format!("{}, intent({intent}){optional} :: {name}(*)", number(target)))
        }
        ("double" | "int64_t", _) => as_it_is(format!("{}, intent(out){optional} :: {name}", number(target))),
        _ => as_it_is(format!("type({target}), intent(out) :: {name}")),
    }
}

fn function(name: &str, result: &str, parameters: &str, handles: &[String]) -> String {
    let parameters = parameters.split(',').filter(|&parameter| parameter != "void");
    let arguments = Vec::from_iter(parameters.map(|parameter| argument(name, parameter, handles)));
    let list = |part: fn(&Argument) -> &str| Vec::from_iter(arguments.iter().map(part)).join(", ");
    let (names, result) = (list(|it| &it.name), format!("{} :: answer", number(result)));

    let mut lines = vec![(1, format!("function {name}({names}) result(answer)"))];
    lines.extend(arguments.iter().map(|it| (2, it.in_wrapper.clone())));
    lines.extend([(2, result.clone()), (2, "interface".into())]);
    lines.push((3, format!("function in_c({names}) bind(c, name=\"{name}\") result(answer)")));
    lines.extend([(4, "import".into()), (4, "implicit none (type, external)".into())]);
    lines.extend(arguments.iter().map(|it| (4, it.in_interface.clone())));
    lines.extend([(4, result), (3, "end function in_c".into()), (2, "end interface".into())]);
    lines.push((2, format!("answer = in_c({})", list(|it| &it.passed))));
    if name.ends_with("_destroy") {
        lines.push((2, format!("{names}%handle = c_null_ptr")));
    }
    lines.push((1, format!("end function {name}")));
    format!("\n{}", String::from_iter(lines.iter().map(|(depth, line)| continued(*depth, line))))
}

/// An indented statement, in lines that Fortran allows.
fn continued(depth: usize, statement: &str) -> String {
    const WIDTH: usize = 116;
    let (mut text, mut line) = (String::new(), "    ".repeat(depth));
    for word in statement.split_inclusive(' ') {
        if line.len() + word.len() > WIDTH {
            text += &format!("{line}&\n");
            line = "    ".repeat(depth + 2);
        }
        line += word;
    }
    format!("{text}{line}\n")
}
