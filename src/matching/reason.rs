//! Why a lookup misses.

use strum::{EnumCount, IntoStaticStr, VariantArray};

/// The `reason` of a miss. Counters are saved by variant index, so add variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum MissReason {
    /// The question has no exact match, and the lookup has no vector.
    NoVector,
    /// No stored question reaches the threshold.
    NoMatch,
    /// The question is personal, and its scope is shared.
    Personal,
    /// An embedder may have truncated the question.
    TooLong,
    /// A verdict has called the pair different.
    Blocked,
    /// The verifier predicts a wrong hit.
    Verifier,
    /// An amount, unit, date or time differs.
    Number,
    /// One question negates the other.
    Negation,
    /// The questions have opposite words.
    Opposite,
    /// The same arguments have swapped roles, such as source and target.
    Direction,
    /// A name differs or is added.
    Name,
    /// The payload of a template, context or code differs.
    Template,
    /// The questions are in different languages.
    Language,
    /// The embedder has no tokens for the questions.
    Unreadable,
    /// One content word is substituted or added.
    Word,
    /// The lookup would have hit, and was sampled so that the next PUT shows whether that was right.
    Verify,
    /// The neighbors of the question do not support one group well enough.
    Ambiguous,
    /// The lookup has `FORCE`.
    Forced,
}
