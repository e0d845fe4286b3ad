//! The `opposites` and `names` settings, which extend the built-in word lists for one cache.

use smallvec::SmallVec;

use super::pair::{PairSide, QuestionPair};
use super::reason::MissReason;
use crate::base::estimate_buffer_bytes;
use crate::text::PhraseTrie;

/// The limits apply to each of the two settings separately.
const MAX_SETTING_BYTES: usize = 8192;
const MAX_TERM_COUNT: usize = 500;
const MAX_TERM_BYTES: usize = 100;

const ITEM_SEPARATORS: [char; 7] = [',', '，', '、', ';', '；', '\n', '\r'];
const PAIR_SEPARATORS: [char; 4] = ['/', '／', '|', '｜'];

/// The parsed `opposites` and `names` settings.
#[derive(Clone, Debug, Default)]
pub struct CustomTerms {
    names: PhraseTrie,
    opposites: PhraseTrie,
    /// The term ids of each pair of opposites, in both orders and sorted.
    opposite_pairs: Vec<(u16, u16)>,
}

impl CustomTerms {
    /// Parses the settings `opposites`, such as `lease/buy, 续费/退订`, and `names`, such as `Starter, Pro Max`. An
    /// error message starts with the name of the invalid setting.
    pub fn parse(opposites: &str, names: &str) -> Result<Self, String> {
        let mut terms = Self::default();
        let mut builder = TermListBuilder::new("names", names, &mut terms.names)?;
        for name in split_items(names) {
            builder.add_term(name)?;
        }
        builder.finish();
        let mut builder = TermListBuilder::new("opposites", opposites, &mut terms.opposites)?;
        for item in split_items(opposites) {
            let format_pair_error = || {
                format!(
                    "opposites: '{}' is not two different terms, as in lease/buy",
                    truncate_for_error(item)
                )
            };
            let [a, b] = item.split(PAIR_SEPARATORS).collect::<Vec<_>>()[..] else {
                return Err(format_pair_error());
            };
            let (a, b) = (builder.add_term(a)?, builder.add_term(b)?);
            if a == b {
                return Err(format_pair_error());
            }
            terms.opposite_pairs.extend([(a, b), (b, a)]);
        }
        builder.finish();
        terms.opposite_pairs.sort_unstable();
        Ok(terms)
    }

    /// The estimated heap size in bytes.
    pub fn memory_usage(&self) -> usize {
        self.names.memory_usage()
            + self.opposites.memory_usage()
            + estimate_buffer_bytes(&self.opposite_pairs)
    }

    /// Fails if the questions contain opposite terms, or different sets of names.
    pub(super) fn check_pair(&self, pair: &QuestionPair) -> Result<(), MissReason> {
        if !self.opposites.is_empty() {
            let (a, b) = (find_terms(&self.opposites, &pair.a), find_terms(&self.opposites, &pair.b));
            let has_opposite = |&x: &u16| {
                b.iter().any(|&y| !a.contains(&y) && self.opposite_pairs.binary_search(&(x, y)).is_ok())
            };
            if a.iter().filter(|x| !b.contains(x)).any(has_opposite) {
                return Err(MissReason::Opposite);
            }
        }
        if !self.names.is_empty() && find_terms(&self.names, &pair.a) != find_terms(&self.names, &pair.b) {
            return Err(MissReason::Name);
        }
        Ok(())
    }
}

/// The sorted, distinct ids of the terms in a question.
fn find_terms(phrases: &PhraseTrie, side: &PairSide) -> SmallVec<u16, 8> {
    let mut terms: SmallVec<_, _> =
        phrases.scan_phrases(&side.parsed.segments).filter_map(|(term, _)| term).collect();
    terms.sort_unstable();
    terms.dedup();
    terms
}

fn split_items(setting_value: &str) -> impl Iterator<Item = &str> {
    setting_value.split(ITEM_SEPARATORS).map(str::trim).filter(|item| !item.is_empty())
}

fn truncate_for_error(text: &str) -> String {
    text.chars().take(40).collect()
}

/// Validates the terms of one setting, and inserts them into a trie.
struct TermListBuilder<'a> {
    setting: &'static str,
    phrases: &'a mut PhraseTrie,
    terms: Vec<&'a str>,
}

impl<'a> TermListBuilder<'a> {
    fn new(setting: &'static str, value: &str, phrases: &'a mut PhraseTrie) -> Result<Self, String> {
        if value.len() > MAX_SETTING_BYTES {
            return Err(format!("{setting}: {} bytes is over the limit of {MAX_SETTING_BYTES}", value.len()));
        }
        Ok(Self { setting, phrases, terms: Vec::new() })
    }

    fn add_term(&mut self, term: &'a str) -> Result<u16, String> {
        let (setting, term) = (self.setting, term.trim());
        if term.len() > MAX_TERM_BYTES {
            return Err(format!(
                "{setting}: '{}...' is over {MAX_TERM_BYTES} bytes; part terms with commas",
                truncate_for_error(term)
            ));
        }
        if !term.contains(char::is_alphanumeric) {
            return Err(format!("{setting}: '{term}' has no letter or digit"));
        }
        let term_id = *self.phrases.entry(term).get_or_insert(self.terms.len() as u16);
        if usize::from(term_id) == self.terms.len() {
            self.terms.push(term);
        }
        if self.terms.len() > MAX_TERM_COUNT {
            return Err(format!("{setting}: more than {MAX_TERM_COUNT} terms"));
        }
        Ok(term_id)
    }

    /// Inserts the inflections. They come last, so that one never takes precedence over a listed term.
    fn finish(self) {
        for (term_id, term) in self.terms.iter().enumerate() {
            self.phrases.insert_inflections(&term.to_ascii_lowercase(), term_id as u16);
        }
    }
}
