//! Rejects a changed amount, unit, date or time.

use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{Quantity, Token, WordRole, combine_hashes};

pub fn has_different_quantity(pair: &QuestionPair) -> bool {
    let (a, b) = (&pair.a.parsed.quantities[..], &pair.b.parsed.quantities[..]);
    if a.is_empty() && b.is_empty() {
        return false;
    }
    // "A week" against "a month" is a difference, although either alone may be idiomatic.
    let has_unit = |quantity: &Quantity| quantity.get_dimension().is_some();
    iter_unmatched(a, b).chain(iter_unmatched(b, a)).any(|quantity| !quantity.is_idiomatic)
        || iter_unmatched(a, b).any(has_unit) && iter_unmatched(b, a).any(has_unit)
        || pair.count_content_changes() <= 1 && are_reordered(a, b)
        || a.len() == b.len() && differs_only_in_numbers(pair) && a.iter().zip(b).any(|(a, b)| !a.equals(b))
}

/// Whether the questions have the same content words and unit dimensions, in the same order.
fn differs_only_in_numbers(pair: &QuestionPair) -> bool {
    let is_non_numeric_content = |token: &&Token| token.is_content() && token.role != WordRole::Number;
    let hash_content = |side: &PairSide| {
        side.get_tokens()
            .iter()
            .filter(is_non_numeric_content)
            .fold(0, |hash, token| combine_hashes(hash, token.id))
    };
    let has_same_dimension = |(a, b): (&Quantity, &Quantity)| a.get_dimension() == b.get_dimension();
    hash_content(&pair.a) == hash_content(&pair.b)
        && pair.a.parsed.quantities.iter().zip(&pair.b.parsed.quantities).all(has_same_dimension)
}

fn iter_unmatched<'a>(quantities: &'a [Quantity], others: &[Quantity]) -> impl Iterator<Item = &'a Quantity> {
    quantities.iter().filter(|quantity| !others.iter().any(|other| quantity.equals(other)))
}

/// Whether the same numbers are in another order, as in 满300减50 and 满50减300, unless each keeps its unit or its
/// counted noun.
fn are_reordered(a: &[Quantity], b: &[Quantity]) -> bool {
    fn iter_literal(quantities: &[Quantity]) -> impl Iterator<Item = &Quantity> {
        quantities.iter().filter(|quantity| !quantity.is_idiomatic)
    }
    if iter_literal(a).count() != iter_literal(b).count() {
        return false;
    }
    let has_same_role =
        |quantity: &Quantity, other: &Quantity| match (quantity.get_dimension(), other.get_dimension()) {
            (None, None) => {
                quantity.counted_word_id == other.counted_word_id
                    || quantity.counted_word_id == 0
                    || other.counted_word_id == 0
            }
            (dimension, other_dimension) => dimension == other_dimension,
        };
    iter_literal(a)
        .zip(iter_literal(b))
        .any(|(quantity, other)| !quantity.equals(other) && has_same_role(quantity, other))
}
