//! INVALIDATE: removes outdated answers, and records the removal so that answers in progress are declined.

use foldhash::HashSet;
use serde_bytes::Bytes;

use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::embedding::Embedding;
use crate::cache::error::{CacheError, Result};
use crate::cache::format::Effect;
use crate::cache::outcome::Outcome;
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::stats::Counter;
use crate::cache::store::Selector;
use crate::cache::time::{EntryId, LogicalTimestamp, Timestamp};
use crate::text::Question;

/// The number of entries nearest to the vector of a question that an invalidation verifies.
const MAX_SEMANTIC_MATCHES: usize = 64;

impl Cache {
    /// Removes the entries that match `selector`, and returns their count. A question also selects its semantic
    /// matches: the entries that it has an alias to and, given its `embedding`, those that it would hit and the
    /// group that would answer it.
    pub fn invalidate(
        &mut self,
        selector: Selector,
        embedding: Option<Embedding>,
        context: &mut OperationContext,
    ) -> Result<u64> {
        if selector.is_empty() {
            return Err(CacheError::EmptySelector);
        }
        if selector.question.is_some_and(|question| Question::new(question).is_blank()) {
            return Err(CacheError::EmptySelectorQuestion);
        }
        let semantic_ids = self.find_semantic_ids(&selector, embedding.as_ref(), context.now)?;
        let mut removed_count = 0;
        if let Some(name) =
            embedding.and_then(|embedding| self.find_answering_group(&selector, &embedding, context.now))
        {
            let group_selector =
                Selector { groups: vec![Bytes::new(&name)], question: None, ..selector.clone() };
            removed_count += self
                .commit_invalidation(|timestamp| Effect::from_selector(timestamp, group_selector), context);
        }
        if !semantic_ids.is_empty() {
            // Aliases are local to this node, so replicas receive the ids.
            let id_selector = Selector { ids: semantic_ids, question: None, ..selector.clone() };
            removed_count +=
                self.commit_invalidation(|timestamp| Effect::from_selector(timestamp, id_selector), context);
        }
        Ok(removed_count
            + self.commit_invalidation(|timestamp| Effect::from_selector(timestamp, selector), context))
    }

    /// Removes every entry, and returns their count.
    pub fn invalidate_all(&mut self, context: &mut OperationContext) -> u64 {
        self.commit_invalidation(Effect::InvalidateAll, context)
    }

    /// Returns the ids of the semantic matches of `selector.question`, limited to `selector.ids` if it has any.
    fn find_semantic_ids(
        &self,
        selector: &Selector,
        embedding: Option<&Embedding>,
        now: Timestamp,
    ) -> Result<Vec<EntryId>> {
        let Some(question) = selector.question else {
            return if embedding.is_some() { Err(CacheError::VectorWithoutQuestion) } else { Ok(Vec::new()) };
        };
        let parsed_question = Question::new(question);
        let mut slots: Vec<Slot> = if parsed_question.is_long() {
            Vec::new()
        } else {
            self.store.find_aliased_slots(&parsed_question).collect()
        };
        if let Some(embedding) = embedding {
            self.schema.check_embedding(embedding)?;
            let query =
                Query { question: question.into(), scope: selector.scope.clone(), ..Query::default() };
            let (query, rules) = (PreparedQuery::new(&query), self.get_match_rules());
            let min_score = rules.get_min_score(&query);
            let candidates = self.store.search_nearest(
                query.scope,
                &embedding.vector,
                min_score,
                MAX_SEMANTIC_MATCHES,
                now,
                |_| true,
            );
            let is_match = |&(slot, score): &(Slot, Score)| {
                rules.verify_match(&query, self.store.get_entry(slot).get_question(), score).is_ok()
            };
            slots.extend(candidates.into_iter().filter(is_match).map(|(slot, _)| slot));
        }
        let requested_ids: HashSet<&EntryId> = selector.ids.iter().collect();
        let ids = slots.into_iter().map(|slot| self.get_id(slot));
        Ok(ids.filter(|id| requested_ids.is_empty() || requested_ids.contains(id)).collect())
    }

    /// Returns the name of the group whose members would answer `selector.question`, so that removing only the
    /// nearest would let the next one be served.
    fn find_answering_group(
        &self,
        selector: &Selector,
        embedding: &Embedding,
        now: Timestamp,
    ) -> Option<Vec<u8>> {
        let question = selector.question.filter(|_| self.are_groups_active())?;
        let query = Query { question: question.into(), scope: selector.scope.clone(), ..Query::default() };
        let query = PreparedQuery::new(&query);
        let neighbors = self.search_neighbors(&query, &embedding.vector, true, now);
        let Outcome::Hit(hit) = self.find_group_match(&query, &neighbors).outcome else { return None };
        let name = self.store.get_group_names(hit.slot).get_effective()?;
        (selector.groups.is_empty() || selector.groups.contains(&Bytes::new(name))).then(|| name.to_vec())
    }

    /// Commits the effect that `build_effect` returns, and returns the number of entries that it invalidated.
    fn commit_invalidation<'a>(
        &mut self,
        build_effect: impl FnOnce(LogicalTimestamp) -> Effect<'a>,
        context: &mut OperationContext,
    ) -> u64 {
        let (count_before, usage_before) = (self.stats.get(Counter::Invalidated), self.measure_usage());
        self.commit_effect(build_effect(self.consistency.get_next_write(context.now)), context);
        self.enforce_fence_limit(context);
        self.enforce_budget(&usage_before, None, context);
        self.stats.get(Counter::Invalidated) - count_before
    }
}
