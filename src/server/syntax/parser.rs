//! The traits that parse arguments, and the macros that implement them from a declaration.

use super::reader::ArgumentReader;
use super::spec::{CommandOption, CommandSyntax, OptionGroup, PositionalSyntax};
use crate::server::error::{ArgumentError, ArgumentResult};

/// The parsed arguments of one command. `define_arguments!` implements it.
pub trait CommandArguments<'a>: Sized {
    /// The source of the command's arity and COMMAND DOCS.
    const SYNTAX: CommandSyntax;

    /// Parses the `arguments` that follow the key.
    fn parse(arguments: &'a [&'a [u8]]) -> ArgumentResult<Self>;
}

/// Parses positional operands into one field of an arguments struct.
pub trait PositionalParser<'a> {
    type Value;
    const SYNTAX: PositionalSyntax;

    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value>;
}

/// The options that fill one field of an arguments struct. `define_options!` implements it.
pub trait OptionSet<'a> {
    /// The field's type. It has its default value if none of the options is given.
    type Value: Default;
    const GROUPS: &'static [OptionGroup];

    /// Reads the operands of `keyword`, which is one of those in `GROUPS`, into `value`.
    fn parse_operands(
        keyword: &str,
        value: &mut Self::Value,
        reader: &mut ArgumentReader<'a>,
    ) -> ArgumentResult<()>;
}

const MAX_GROUPS_PER_SET: usize = 2;

/// For each group of one `OptionSet`, the option that the command has given so far.
pub type SeenOptions = [Option<&'static CommandOption>; MAX_GROUPS_PER_SET];

/// If `keyword` is one of `Options`, reads its operands into `value`. Returns whether it is.
#[inline]
pub fn parse_option<'a, Options: OptionSet<'a>>(
    keyword: &[u8],
    value: &mut Options::Value,
    seen_options: &mut SeenOptions,
    reader: &mut ArgumentReader<'a>,
) -> ArgumentResult<bool> {
    const { assert!(Options::GROUPS.len() <= MAX_GROUPS_PER_SET) };
    for (group, seen_option) in Options::GROUPS.iter().zip(seen_options) {
        if let Some(option) =
            group.iter().find(|option| option.keyword.as_bytes().eq_ignore_ascii_case(keyword))
        {
            if let Some(previous) = seen_option.replace(option) {
                check_repetition(option, previous)?;
            }
            Options::parse_operands(option.keyword, value, reader.set_name(option.keyword))?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// Checks that `option` may follow `previous`, which is in the same group.
fn check_repetition(option: &CommandOption, previous: &CommandOption) -> ArgumentResult<()> {
    let keyword = option.keyword;
    if keyword != previous.keyword {
        return Err(ArgumentError::ConflictingOptions { keyword, previous_keyword: previous.keyword });
    }
    option.is_repeatable.ok_or(ArgumentError::RepeatedOption { keyword })
}

/// Declares an arguments struct and implements [`CommandArguments`] for it.
///
/// Each field is `name: Type = Parser`. The parser is a [`PositionalParser`] in the `positional` section
/// and an [`OptionSet`] in the `options` section. Either section may be omitted. The struct's lifetime
/// must be `'a`.
macro_rules! define_arguments {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident $(<$lifetime:lifetime>)? {
            $(positional {
                $($(#[$positional_attribute:meta])* $positional:ident: $positional_type:ty = $parser:ty,)+
            })?
            $(options {
                $($(#[$option_attribute:meta])* $option:ident: $option_type:ty = $option_set:ty,)+
            })?
        }
    ) => {
        $(#[$attribute])*
        pub struct $name $(<$lifetime>)? {
            $($($(#[$positional_attribute])* pub $positional: $positional_type,)+)?
            $($($(#[$option_attribute])* pub $option: $option_type,)+)?
        }

        impl<'a> $crate::server::syntax::CommandArguments<'a> for $name $(<$lifetime>)? {
            const SYNTAX: $crate::server::syntax::CommandSyntax = $crate::server::syntax::CommandSyntax {
                positionals: &[$($(<$parser as $crate::server::syntax::PositionalParser>::SYNTAX),+)?],
                option_sets: &[$($(<$option_set as $crate::server::syntax::OptionSet>::GROUPS),+)?],
            };

            #[inline]
            #[allow(unused_mut, clippy::never_loop, reason = "some commands have no options")]
            fn parse(arguments: &'a [&'a [u8]]) -> $crate::server::error::ArgumentResult<Self> {
                use $crate::server::{error::ArgumentError, syntax};

                let reader = &mut syntax::ArgumentReader::new(arguments);
                let mut parsed = Self {
                    $($($positional: <$parser as syntax::PositionalParser>::parse(reader)?,)+)?
                    $($($option: Default::default(),)+)?
                };
                // One local variable for each option field, under the field's name.
                $($(let mut $option = syntax::SeenOptions::default();)+)?
                while let Some(keyword) = reader.next() {
                    $($(
                        let field = &mut parsed.$option;
                        if syntax::parse_option::<$option_set>(keyword, field, &mut $option, reader)? {
                            continue;
                        }
                    )+)?
                    return Err(ArgumentError::UnknownKeyword { quoted: $crate::cache::quote_bytes(keyword) });
                }
                Ok(parsed)
            }
        }
    };
}
pub(crate) use define_arguments;

/// Declares unit structs that implement [`OptionSet`].
///
/// `Name(value: Type, reader)` names the two parameters that each `action` can use: a `&mut Type` and the
/// [`ArgumentReader`]. Each pair of square brackets is one [`OptionGroup`]. Each option in it is
/// `KEYWORD(operand: ValueType, ...) => action`, with `repeatable` before the arrow if it may be repeated.
macro_rules! define_options {
    ($(
        $(#[$attribute:meta])*
        $name:ident($value:ident: $value_type:ty, $reader:tt) {
            $([$(
                $keyword:ident($($operand:ident: $operand_type:ident),*) $($repeatable:ident)? => $action:expr
            ),+ $(,)?])+
        }
    )*) => {$(
        $(#[$attribute])*
        pub struct $name;

        impl<'a> $crate::server::syntax::OptionSet<'a> for $name {
            type Value = $value_type;

            const GROUPS: &'static [$crate::server::syntax::OptionGroup] = &[$(&[$(
                $crate::server::syntax::CommandOption {
                    keyword: stringify!($keyword),
                    operands: &[$($crate::server::syntax::Operand::new(
                        stringify!($operand),
                        $crate::server::syntax::ValueType::$operand_type,
                    )),*],
                    is_repeatable: !stringify!($($repeatable)?).is_empty(),
                }
            ),+]),+];

            #[inline]
            fn parse_operands(
                keyword: &str,
                $value: &mut Self::Value,
                $reader: &mut $crate::server::syntax::ArgumentReader<'a>,
            ) -> $crate::server::error::ArgumentResult<()> {
                match keyword {
                    $($(stringify!($keyword) => $action,)+)+
                    _ => unreachable!("keyword {keyword} is not in GROUPS"),
                }
                Ok(())
            }
        }
    )*};
}
pub(crate) use define_options;
