//! An *alias* maps a question that was a semantic hit to its entry, so that the next lookup needs no vector.

use super::Store;
use super::entry::Entry;
use super::keys::{compute_question_hash, find_question_hash};
use crate::base::{ChunkedVec, LinearHashIndex, Score, Slot};
use crate::matching::Logit;
use crate::text::{Digest, Question};

/// A verified match between a question and an entry.
#[derive(Clone, Copy, Debug)]
pub struct Alias {
    /// The digest of the question and scope of the lookup.
    pub digest: Digest,
    /// A digest rather than a slot or id, so that the alias stays valid when the entry is moved or replaced.
    pub entry_digest: Digest,
    pub score: Score,
    /// The verifier's prediction, if the neighborhood of the question decided the match.
    pub group_logit: Option<Logit>,
    /// The hash of the match rules that accepted the alias. Under other rules it must be verified again.
    pub rules_hash: u32,
}

/// The aliases of one store. They are node-local.
#[derive(Debug, Default)]
pub struct AliasTable {
    rows: ChunkedVec<Alias>,
    /// The question hash of each alias, for invalidation by question.
    question_hashes: ChunkedVec<u32>,
    by_digest: LinearHashIndex,
    by_entry: LinearHashIndex,
}

impl AliasTable {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    #[inline]
    pub fn get(&self, digest: Digest) -> Option<&Alias> {
        self.find_row(digest).map(|index| &self.rows[index])
    }

    pub fn memory_usage(&self) -> usize {
        self.rows.memory_usage()
            + self.question_hashes.memory_usage()
            + self.by_digest.memory_usage()
            + self.by_entry.memory_usage()
    }

    pub(super) fn iter_entry_rows(&self, entry_digest: Digest) -> impl Iterator<Item = usize> {
        self.by_entry
            .find_candidates(entry_digest)
            .filter(move |&index| self.rows[index].entry_digest == entry_digest)
    }

    #[inline]
    fn find_row(&self, digest: Digest) -> Option<usize> {
        self.by_digest.find_candidates(digest).find(|&index| self.rows[index].digest == digest)
    }

    fn link_row(&mut self, index: usize) {
        self.by_digest.link_row(index, |index| self.rows[index].digest);
        self.by_entry.link_row(index, |index| self.rows[index].entry_digest);
    }

    fn unlink_row(&mut self, index: usize) {
        self.by_digest.unlink_row(index, self.rows[index].digest);
        self.by_entry.unlink_row(index, self.rows[index].entry_digest);
    }

    fn remove_row(&mut self, index: usize) -> Alias {
        let last_index = self.rows.len() - 1;
        self.unlink_row(index);
        if index != last_index {
            self.unlink_row(last_index);
        }
        let alias = self.rows.swap_remove(index);
        self.question_hashes.swap_remove(index);
        if index != last_index {
            self.link_row(index);
        }
        self.by_digest.pop_row();
        self.by_entry.pop_row();
        alias
    }
}

impl Store {
    pub fn get_aliases(&self) -> &AliasTable {
        &self.aliases
    }

    /// Adds `alias`, replacing one with the same digest. An entry that already has 255 aliases loses one.
    pub fn add_alias(&mut self, slot: Slot, alias: Alias, question: &Question) {
        self.remove_alias(alias.digest);
        if self.entries[slot.index()].alias_count == u8::MAX {
            self.remove_one_alias_of(slot);
        }
        self.entries[slot.index()].alias_count += 1;
        self.aliases.rows.push(alias);
        self.aliases.question_hashes.push(compute_question_hash(question));
        self.aliases.link_row(self.aliases.len() - 1);
    }

    /// Iterates over the entries, in any scope, to which `question` has an alias.
    pub fn find_aliased_slots(&self, question: &Question) -> impl Iterator<Item = Slot> + use<'_> {
        let indexes = find_question_hash(&self.aliases.question_hashes, question);
        indexes
            .into_iter()
            .filter_map(|index| self.find_by_digest(self.aliases.rows[index as usize].entry_digest))
    }

    pub fn has_aliases(&self, slot: Slot) -> bool {
        self.get_entry(slot).alias_count > 0
    }

    pub fn set_alias_rules_hash(&mut self, digest: Digest, rules_hash: u32) {
        if let Some(index) = self.aliases.find_row(digest) {
            self.aliases.rows[index].rules_hash = rules_hash;
        }
    }

    /// Removes the alias with `digest`, and returns the entry that it referred to.
    pub fn remove_alias(&mut self, digest: Digest) -> Option<&Entry> {
        let index = self.aliases.find_row(digest)?;
        Some(self.remove_alias_at(index))
    }

    pub fn remove_alias_at(&mut self, index: usize) -> &Entry {
        let alias = self.aliases.remove_row(index);
        let slot = self.find_by_digest(alias.entry_digest).expect("aliases are removed with their entry");
        let entry = &mut self.entries[slot.index()];
        entry.alias_count -= 1;
        entry
    }

    pub fn remove_aliases_of(&mut self, slot: Slot) {
        while self.entries[slot.index()].alias_count > 0 {
            self.remove_one_alias_of(slot);
        }
    }

    fn remove_one_alias_of(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot.index()];
        let index = self.aliases.iter_entry_rows(entry.digest).next().expect("alias_count is greater than 0");
        self.aliases.remove_row(index);
        entry.alias_count -= 1;
    }
}
