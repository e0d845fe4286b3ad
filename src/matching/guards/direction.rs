//! Rejects questions whose arguments have swapped roles: source and target, or subject and object.

use smallvec::SmallVec;

use crate::matching::diff::count_common_affixes;
use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{SegmentKind, Separator, Token, WordRole, hash_word};

/// The maximum number of content words that a "from" or a "to" governs.
const MAX_GOVERNED_WORDS: usize = 3;
/// The maximum length of each of two swapped arguments.
const MAX_ARGUMENT_TOKENS: usize = 6;

const MY: u32 = hash_word("my");
const IS: u32 = hash_word("is");
const WITH: u32 = hash_word("with");
/// The verbs that make "with" directional.
const EXCHANGE_VERBS: [u32; 5] = [
    hash_word("replace"),
    hash_word("substitute"),
    hash_word("exchange"),
    hash_word("buy"),
    hash_word("pay"),
];
const ORDERING_WORDS: [u32; 3] = [hash_word("before"), hash_word("after"), hash_word("than")];

pub fn has_swapped_roles(pair: &QuestionPair) -> bool {
    has_swapped_endpoints(pair) || has_swapped_arguments(pair)
}

/// The ids of the words that a question marks as sources and targets.
#[derive(Default)]
struct Endpoints {
    /// After a "from".
    sources: SmallVec<u32, 8>,
    /// Before a "to", as in "USD to EUR".
    implied_sources: SmallVec<u32, 8>,
    targets: SmallVec<u32, 8>,
}

impl Endpoints {
    fn from_side(side: &PairSide) -> Self {
        let (tokens, mut endpoints) = (side.get_tokens(), Self::default());
        let has_target_marker = tokens.iter().any(|token| token.role == WordRole::Target);
        for (index, token) in tokens.iter().enumerate() {
            let following = &tokens[index + 1..];
            // The "to" of "want to return" marks no target.
            let is_infinitive = || {
                token.segment.kind == SegmentKind::Word
                    && following.first().is_some_and(|next| next.role == WordRole::Verb)
            };
            if token.role == WordRole::Source {
                endpoints.sources.extend(get_governed_ids(following.iter()));
            } else if token.role == WordRole::Target && !is_infinitive()
                || token.role == WordRole::MotionVerb && !has_target_marker
            {
                endpoints.targets.extend(get_governed_ids(following.iter()));
                endpoints.implied_sources.extend(get_governed_ids(tokens[..index].iter().rev()));
            }
        }
        endpoints
    }

    fn is_source(&self, id: &u32) -> bool {
        (self.sources.contains(id) || self.implied_sources.contains(id)) && !self.targets.contains(id)
    }

    /// The targets that the other question has as sources.
    fn iter_reversed_targets<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a u32> {
        self.targets.iter().filter(|id| !self.sources.contains(id) && other.is_source(id))
    }
}

fn get_governed_ids<'a>(tokens: impl Iterator<Item = &'a Token>) -> impl Iterator<Item = u32> {
    let phrase = tokens
        .take(2 * MAX_GOVERNED_WORDS)
        .take_while(|token| token.role == WordRole::FunctionWord || token.is_content());
    phrase
        .filter(|token| token.is_content() && token.role != WordRole::Verb)
        .take(MAX_GOVERNED_WORDS)
        .map(|token| token.id)
}

fn has_swapped_endpoints(pair: &QuestionPair) -> bool {
    let has_direction = |side: &PairSide| side.get_tokens().iter().any(is_direction_marker);
    if !has_direction(&pair.a) || !has_direction(&pair.b) {
        return false;
    }
    let (a, b) = (Endpoints::from_side(&pair.a), Endpoints::from_side(&pair.b));
    // One endpoint is enough if both questions mark it explicitly: "flights to Rome" and "flights from Rome".
    let has_reversed_first_target = |endpoints: &Endpoints, other: &Endpoints| {
        endpoints
            .iter_reversed_targets(other)
            .any(|id| other.sources.first() == Some(id) && endpoints.targets.first() == Some(id))
    };
    a.iter_reversed_targets(&b).next().is_some() && b.iter_reversed_targets(&a).next().is_some()
        || has_reversed_first_target(&a, &b)
        || has_reversed_first_target(&b, &a)
}

fn is_direction_marker(token: &Token) -> bool {
    matches!(token.role, WordRole::Source | WordRole::Target | WordRole::MotionVerb)
}

/// Whether the shared words read `x middle y` in one question and `y middle x` in the other.
fn has_swapped_arguments(pair: &QuestionPair) -> bool {
    let (a, b) = (get_shared_sequence(&pair.a), get_shared_sequence(&pair.b));
    let (prefix_count, suffix_count) = count_common_affixes(&a, &b, |x, y| x.id == y.id);
    let (a, b) = (&a[prefix_count..a.len() - suffix_count], &b[prefix_count..b.len() - suffix_count]);
    if let ([first_a, second_a], [first_b, second_b]) = (a, b) {
        // Two adjacent words have a direction only as hyphenated names: "Denver-Aspen bus".
        let is_hyphenated_name =
            |token: &Token| token.segment.separator == Separator::Hyphen && token.is_name_like();
        return first_a.id == second_b.id
            && second_a.id == first_b.id
            && is_hyphenated_name(second_a)
            && is_hyphenated_name(second_b);
    }
    // With a passive or a preposition in only one question, swapped arguments can have the same meaning.
    let allows_reordering = |side: &PairSide| {
        side.unique_tokens
            .iter()
            .any(|token| token.role == WordRole::Passive || token.id == IS || is_direction_marker(token))
    };
    let length = a.len();
    if length < 3 || length != b.len() || allows_reordering(&pair.a) || allows_reordering(&pair.b) {
        return false;
    }
    let is_equal_span = |x: &[&Token], y: &[&Token]| x.iter().zip(y).all(|(x, y)| x.id == y.id);
    let has_exchange_verb = pair.a.shared_tokens.iter().any(|token| EXCHANGE_VERBS.contains(&token.id));
    (1..=MAX_ARGUMENT_TOKENS.min(length - 2))
        .filter(|&x_length| is_equal_span(&a[..x_length], &b[length - x_length..]))
        .any(|x_length| {
            (1..=MAX_ARGUMENT_TOKENS.min(length - x_length - 1)).any(|y_length| {
                let middle = &a[x_length..length - y_length];
                is_equal_span(&a[length - y_length..], &b[..y_length])
                    && is_equal_span(middle, &b[y_length..])
                    && is_order_significant(&a[..x_length], middle, &b[..y_length], has_exchange_verb)
            })
        })
}

/// The shared tokens, without final punctuation and without "my", which moves with its noun.
fn get_shared_sequence<'a>(side: &PairSide<'a>) -> SmallVec<&'a Token, 24> {
    let mut sequence: SmallVec<_, 24> =
        side.shared_tokens.iter().copied().filter(|token| token.id != MY).collect();
    while sequence.last().is_some_and(|last| last.role == WordRole::Punctuation) {
        sequence.pop();
    }
    sequence
}

fn is_order_significant(x: &[&Token], middle: &[&Token], y: &[&Token], has_exchange_verb: bool) -> bool {
    let is_verb = |token: &&Token| token.role == WordRole::Verb;
    let is_directed = middle
        .iter()
        .any(|token| is_verb(token) || is_direction_marker(token) || ORDERING_WORDS.contains(&token.id));
    let is_argument = |span: &[&Token]| {
        span.iter().any(|token| token.is_content() || is_directed && token.is_personal_pronoun())
            && span.iter().all(|token| token.is_content() || token.role == WordRole::FunctionWord)
            // In "transfer fee" and "fee for transferring", a verb is what moved.
            && (is_directed || !span.iter().any(is_verb))
    };
    let is_symmetric = |token: &&Token| match token.id {
        IS => !is_directed,
        WITH => !has_exchange_verb,
        _ => matches!(token.role, WordRole::Conjunction | WordRole::Punctuation),
    };
    is_argument(x) && is_argument(y) && !middle.iter().any(is_symmetric)
}
