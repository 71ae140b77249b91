//! Words for messages.

/// `1 row`, `2 rows` or `3 entries`.
pub fn counted(count: usize, noun: &str) -> String {
    match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ies"),
        _ => format!("{count} {noun}s"),
    }
}

/// Gives an enum `Display` and `FromStr`, with the names that the command line uses.
///
/// A variant after a semicolon holds data, so it is shown but not parsed.
macro_rules! named {
    ($Enum:ident, $what:literal, $($Variant:ident = $name:literal),+ $(; $Holder:ident = $shown:literal)?) => {
        impl std::fmt::Display for $Enum {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(match self { $(Self::$Variant => $name,)+ $(Self::$Holder(..) => $shown,)? })
            }
        }

        impl std::str::FromStr for $Enum {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                match name {
                    $($name => Ok(Self::$Variant),)+
                    _ => Err($crate::Error::Invalid(
                        format!("unknown {} {name:?}; use one of {}", $what, [$($name),+].join(", "))
                    )),
                }
            }
        }
    };
}
pub(crate) use named;
