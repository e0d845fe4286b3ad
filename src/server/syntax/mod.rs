//! Declaring and parsing command arguments.
//!
//! `define_arguments!` declares a command's arguments struct. That one declaration gives the parser, the
//! arity and COMMAND DOCS.

mod parser;
mod reader;
mod spec;

pub use self::parser::{CommandArguments, OptionSet, PositionalParser, SeenOptions, parse_option};
pub(crate) use self::parser::{define_arguments, define_options};
pub use self::reader::ArgumentReader;
pub use self::spec::{CommandOption, CommandSyntax, Operand, OptionGroup, PositionalSyntax, ValueType};
