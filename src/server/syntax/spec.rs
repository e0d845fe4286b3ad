//! The description of a command's arguments, from which its arity and COMMAND DOCS are derived.

/// The type of an operand in COMMAND DOCS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    String,
    Integer,
    Double,
    /// As many doubles as the preceding operand specifies.
    DoubleList,
}

/// One value that a command takes, either by position or after a keyword.
pub struct Operand {
    pub name: &'static str,
    pub value_type: ValueType,
}

impl Operand {
    pub const fn new(name: &'static str, value_type: ValueType) -> Self {
        Self { name, value_type }
    }
}

/// Operands that are identified by their position after the key.
pub struct PositionalSyntax {
    pub required: &'static [Operand],
    /// A block of operands that follows `required` at least `min_repeat_count` times.
    pub repeated: &'static [Operand],
    pub min_repeat_count: usize,
}

impl PositionalSyntax {
    pub const fn from_required(required: &'static [Operand]) -> Self {
        Self { required, repeated: &[], min_repeat_count: 0 }
    }

    pub const fn from_repeated(repeated: &'static [Operand], min_repeat_count: usize) -> Self {
        Self { required: &[], repeated, min_repeat_count }
    }
}

/// A keyword and its operands, such as `SCOPE name value`.
pub struct CommandOption {
    pub keyword: &'static str,
    pub operands: &'static [Operand],
    pub is_repeatable: bool,
}

/// Mutually exclusive options, such as `WAIT milliseconds | NOWAIT`. Most groups have one option.
pub type OptionGroup = &'static [CommandOption];

/// Everything that follows a command's key: positional operands, then options in any order.
pub struct CommandSyntax {
    pub positionals: &'static [PositionalSyntax],
    /// The groups of each option field in the arguments struct.
    pub option_sets: &'static [&'static [OptionGroup]],
}

impl CommandSyntax {
    /// Returns the argument count as Redis defines it: including the command name and the key, and negative
    /// if it is a minimum.
    pub fn compute_arity(&self) -> i32 {
        let count_operands = |syntax: &PositionalSyntax| {
            syntax.required.len() + syntax.min_repeat_count * syntax.repeated.len()
        };
        let min_count = 2 + self.positionals.iter().map(count_operands).sum::<usize>() as i32;
        let is_fixed =
            self.option_sets.is_empty() && self.positionals.iter().all(|syntax| syntax.repeated.is_empty());
        if is_fixed { min_count } else { -min_count }
    }
}
