//! Converts the effects of earlier formats to the current format.

use super::effect::Effect;
use crate::base::Slot;
use crate::cache::notification::InvalidationMessage;
use crate::cache::store::{EntryRecord, Selector, Store, compute_digest};
use crate::text::Question;

/// Returns the current equivalent of `effect`, which is in `format`. For an insert in format 1, it first deletes from
/// `store` the entries that the insert replaced then, and adds their ids to `invalidation`.
pub fn migrate_effect<'a>(
    format: u8,
    effect: Effect<'a>,
    store: &mut Store,
    invalidation: &mut InvalidationMessage,
) -> Effect<'a> {
    match effect {
        Effect::SetSchema(mut schema) if format == 1 => {
            schema.has_partial_name = true;
            Effect::SetSchema(schema)
        }
        Effect::RestoreHeaderFormat1(header) if format == 1 => {
            Effect::RestoreHeader(Box::new((*header).into()))
        }
        Effect::RestoreHeaderFormat2(header) if format == 2 => {
            Effect::RestoreHeader(Box::new((*header).into()))
        }
        Effect::Insert(insert) if format == 1 => {
            delete_case_variants(&insert.record, store, invalidation);
            Effect::Insert(insert)
        }
        _ => effect,
    }
}

/// In format 1, an insert replaced an entry whose question differed only in letter case or whitespace.
fn delete_case_variants(record: &EntryRecord, store: &mut Store, invalidation: &mut InvalidationMessage) {
    let question = Question::new(record.question);
    if !question.has_structure() {
        return;
    }
    let digest = compute_digest(&question, &record.scope);
    let selector =
        Selector { question: Some(record.question), scope: record.scope.clone(), ..Selector::default() };
    for slot in store.select_slots(&selector).into_iter().map(Slot) {
        if store.get_entry(slot).digest != digest && store.get_scope(slot) == record.scope {
            invalidation.add_id(store.get_entry(slot).id);
            store.mark_deleted(slot);
        }
    }
}
