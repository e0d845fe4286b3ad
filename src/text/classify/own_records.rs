//! Rules for questions about the user's own records: "Where is my order?", but not "How can I track my order?".

use super::rule_features::{FeatureSequence, RuleFeature as Feature};
use super::rule_set::define_rule_set;

/// Whether the answer to a question depends on the user's records.
pub fn matches_own_record_rule(features: &FeatureSequence) -> bool {
    if matches_unconditional_rule(features) {
        return true;
    }
    // A question about a method, a hypothetical case or a guarantee has one answer for all users.
    if features.has_any(Feature::HOW_TO | Feature::HYPOTHETICAL | Feature::GUARANTEE) {
        return false;
    }
    if matches_phrase_rule(features) {
        return true;
    }
    if features.has_any(Feature::CHINESE) {
        matches_chinese_rule(features)
    } else {
        matches_english_rule(features)
            || features.has_any(Feature::POSSESSIVE) && matches_english_possessive_rule(features)
    }
}

define_rule_set! {
    /// Rules that apply even to a question that is phrased as a how-to.
    fn matches_unconditional_rule;
    examples give matches_own_record_rule == true;
    reports_dated_action_with_progress: "I ordered a lamp yesterday and it is still pending",
    asks_own_record_location: "我的快递在哪",
    asks_reason_for_own_change: "我的额度怎么降了",
    asks_own_record_progress: "How is my claim going?",
}

fn reports_dated_action_with_progress(features: &FeatureSequence) -> bool {
    features.has_any(Feature::OWN_PAST_ACTION)
        && features.has_any(Feature::PAST_TIME)
        && features.has_any(Feature::PROGRESS)
}

/// A final 在哪 asks for a location, whereas 在哪查快递 asks for a method.
fn asks_own_record_location(features: &FeatureSequence) -> bool {
    features.has_any(Feature::POSSESSIVE) && features.ends_with(Feature::RECORD, Feature::ASKS_LOCATION)
}

/// Before a completed action, 怎么 means "why" and not "how".
fn asks_reason_for_own_change(features: &FeatureSequence) -> bool {
    let mut words = features.as_slice().iter().rev().filter(|word| !word.contains(Feature::PUNCTUATION));
    features.has_any(Feature::CHINESE)
        && features.has_sequence(Feature::POSSESSIVE, Feature::HOW_TO, 8)
        && features.has_sequence(Feature::HOW_TO, Feature::ASPECT_PARTICLE | Feature::PROGRESS, 3)
        && words.next().is_some_and(|last| last.intersects(Feature::ASPECT_PARTICLE | Feature::PROGRESS))
        && has_possible_own_record(features)
}

fn asks_own_record_progress(features: &FeatureSequence) -> bool {
    features.has_any(Feature::POSSESSIVE)
        && features.ends_with(Feature::RECORD, Feature::DELAY)
        && !features.has_any(Feature::HYPOTHETICAL)
}

define_rule_set! {
    /// Rules for listed phrases in either language.
    fn matches_phrase_rule;
    examples give matches_own_record_rule == true;
    has_own_record_phrase: "How much do I owe?",
    reports_own_past_action: "I ordered the wrong size",
}

fn has_own_record_phrase(features: &FeatureSequence) -> bool {
    features.has_any(Feature::OWN_RECORD_PHRASE)
}

fn reports_own_past_action(features: &FeatureSequence) -> bool {
    features.has_any(Feature::OWN_PAST_ACTION) && !features.has_any(Feature::INTENT)
}

define_rule_set! {
    /// Rules for English questions, with or without a possessive.
    fn matches_english_rule;
    examples give matches_own_record_rule == true;
    asks_own_amount_or_status: "How many vouchers do I have?",
    asks_own_possession: "Do I have a voucher?",
    reports_own_past_event: "The refund was sent to me twice",
    asks_own_status_with_possessive: "Am I over my limit?",
    asks_whether_own_state_continues: "Is my account still active?",
    complains_about_service_worker: "The technician never showed",
    asks_service_worker_progress: "When is the technician arriving?",
    reports_delay_of_requested_record: "The refund I expected is late",
}

fn asks_own_amount_or_status(features: &FeatureSequence) -> bool {
    features.has_sequence(
        Feature::ASKS_DETAIL | Feature::CLAUSE_START,
        Feature::ASKS_POSSESSION | Feature::ASKS_OWN_STATUS,
        5,
    )
}

fn asks_own_possession(features: &FeatureSequence) -> bool {
    features.has_at_clause_start(Feature::ASKS_POSSESSION)
        && !features.has_any(Feature::POLICY | Feature::NON_RECORD)
}

fn reports_own_past_event(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PAST_TENSE)
        && features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE)
        && features.has_any(Feature::RECORD | Feature::PROGRESS)
        && !has_policy_wording(features)
}

fn asks_own_status_with_possessive(features: &FeatureSequence) -> bool {
    features.has_at_clause_start(Feature::ASKS_OWN_STATUS)
        && features.has_any(Feature::POSSESSIVE)
        && !has_policy_wording(features)
}

fn asks_whether_own_state_continues(features: &FeatureSequence) -> bool {
    features.has_any(Feature::CONTINUATION)
        && features.has_sequence(Feature::COPULA | Feature::CLAUSE_START, Feature::POSSESSIVE, 1)
        && !has_policy_wording(features)
}

fn complains_about_service_worker(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::SERVICE_WORKER, Feature::COMPLAINT, 2)
}

fn asks_service_worker_progress(features: &FeatureSequence) -> bool {
    features.has_any(Feature::ASKS_DETAIL | Feature::ASKS_FACT | Feature::COPULA)
        && !features.has_any(Feature::ASKS_EXISTENCE | Feature::INTENT)
        && features.has_sequence(Feature::SERVICE_WORKER, Feature::PROGRESS, 2)
}

fn reports_delay_of_requested_record(features: &FeatureSequence) -> bool {
    features.has_any(Feature::DELAY) && features.has_sequence(Feature::RECORD, Feature::FIRST_PERSON, 1)
}

define_rule_set! {
    /// Rules for English questions that contain "my" or "our".
    fn matches_english_possessive_rule;
    examples give matches_own_record_rule == true;
    asks_fact_about_own_item: "Where is my order?",
    reports_delay_of_own_item: "My sofa is late",
    complains_about_own_item: "My parcel is damaged",
    asks_progress_of_own_item: "Is my application approved?",
    asks_state_of_own_item: "Is my membership active?",
    asks_past_event_with_possessive: "Did my payment go through?",
    asks_pickup_status: "Is my laptop ready for pickup?",
    asks_amount_in_own_record: "How many points do I have in my account?",
    reports_own_record_with_progress_or_date: "My order shipped yesterday",
    requests_own_record_lookup: "Show me my invoices",
    asks_reason_about_own_record: "Why is my bill so high?",
    asks_detail_of_own_record: "How many items does my order contain?",
    asks_value_of_own_record: "What is the balance of my account?",
    reschedules_own_item: "Move my appointment to Friday",
}

fn asks_fact_about_own_item(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::ASKS_FACT, Feature::POSSESSIVE, 1) && has_own_item(features)
}

fn reports_delay_of_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::DELAY) && has_own_item(features) && !states_intent(features)
}

fn complains_about_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::COMPLAINT) && !features.has_any(Feature::INTENT) && has_own_item(features)
}

fn asks_progress_of_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PROGRESS)
        && features.has_sequence(Feature::ASKS_STATE | Feature::CLAUSE_START, Feature::POSSESSIVE, 1)
        && has_own_item(features)
}

fn asks_state_of_own_item(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::COPULA | Feature::CLAUSE_START, Feature::POSSESSIVE, 1)
        && has_own_item(features)
        && !asks_english_policy(features)
}

fn asks_past_event_with_possessive(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::PAST_AUXILIARY | Feature::CLAUSE_START, Feature::POSSESSIVE, 6)
}

fn asks_pickup_status(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PICKUP_STATUS) && !states_intent(features)
}

fn asks_amount_in_own_record(features: &FeatureSequence) -> bool {
    features.has_any(Feature::ASKS_POSSESSION) && has_own_record(features)
}

fn reports_own_record_with_progress_or_date(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PROGRESS | Feature::PAST_TIME)
        && has_own_record(features)
        && !states_intent(features)
}

fn requests_own_record_lookup(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::LOOKUP_VERB, Feature::POSSESSIVE, 4)
        && !features.has_sequence(Feature::INTENT, Feature::LOOKUP_VERB, 2)
        && (has_own_record(features)
            || features.has_any(Feature::PROGRESS) && has_possible_own_record(features))
}

fn asks_reason_about_own_record(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::ASKS_REASON, Feature::POSSESSIVE, 6)
        && !features.has_any(Feature::INTENT | Feature::INABILITY)
        && has_own_record(features)
}

fn asks_detail_of_own_record(features: &FeatureSequence) -> bool {
    features.has_any(Feature::ASKS_DETAIL)
        && features.has_sequence(Feature::ASKS_STATE, Feature::POSSESSIVE, 2)
        && has_own_record(features)
        && !asks_english_policy(features)
}

fn asks_value_of_own_record(features: &FeatureSequence) -> bool {
    let asks_value =
        features.has_sequence(Feature::ASKS_VALUE | Feature::CLAUSE_START, Feature::POSSESSIVE, 6)
            || features.has_sequence(Feature::ASKS_DETAIL | Feature::CLAUSE_START, Feature::POSSESSIVE, 6)
            || features.has_sequence(Feature::COPULA | Feature::CLAUSE_START, Feature::POSSESSIVE, 6)
            || features.has_sequence(Feature::ASKS_STATE | Feature::CLAUSE_START, Feature::POSSESSIVE, 1);
    asks_value
        && !features.has_any(Feature::INABILITY)
        && has_own_record(features)
        && !asks_english_policy(features)
}

fn reschedules_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::DAY_NAME)
        && features.has_sequence(Feature::UPDATE_VERB, Feature::POSSESSIVE, 1)
        && has_own_item(features)
        && !states_intent(features)
}

define_rule_set! {
    /// Rules for Chinese questions, which often omit the possessive.
    fn matches_chinese_rule;
    examples give matches_own_record_rule == true;
    queries_own_record: "我的余额是多少",
    queries_own_item: "我的沙发到哪了",
    asks_yes_no_about_own_item: "我的套餐含流量吗",
    asks_record_detail_in_first_person: "我积分多少",
    asks_completion_in_first_person: "我通过了吗",
    queries_past_time_in_first_person: "我上个月花了多少",
    reschedules_in_first_person: "把我的预约改到明天",
    queries_own_transaction: "我刚买的鞋什么时候发货",
    queries_dated_transaction: "昨天买的鞋什么时候发货",
    queries_dated_record: "上个月的账单是多少",
    reports_record_delay: "快递怎么还没到",
    reports_non_public_delay: "怎么还不发货",
    asks_record_completion: "退款到了吗",
    reports_record_progress: "退款到账了",
    asks_time_in_first_person: "我几点上课",
    requests_record_lookup: "查一下订单",
    mentions_record_of_own_transaction: "我开的发票",
    asks_transaction_completion: "买的鞋什么时候到",
    asks_service_worker_arrival: "师傅什么时候上门",
}

fn queries_own_record(features: &FeatureSequence) -> bool {
    has_query_word(features)
        && (features.has_sequence(Feature::POSSESSIVE, Feature::RECORD, 7)
            || features.has_sequence(Feature::FIRST_PERSON, Feature::RECORD, 3))
}

fn queries_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::POSSESSIVE)
        && has_query_word(features)
        && !features.has_any(Feature::NON_RECORD)
}

fn asks_yes_no_about_own_item(features: &FeatureSequence) -> bool {
    features.has_any(Feature::YES_NO_PARTICLE)
        && !asks_chinese_policy(features)
        && has_possible_own_record(features)
}

fn asks_record_detail_in_first_person(features: &FeatureSequence) -> bool {
    features.has_any(Feature::RECORD)
        && !asks_chinese_policy(features)
        && features.has_sequence(Feature::FIRST_PERSON, Feature::ASKS_DETAIL | Feature::PROGRESS, 6)
}

fn asks_completion_in_first_person(features: &FeatureSequence) -> bool {
    features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE)
        && features.has_any(Feature::ASKS_COMPLETION | Feature::DELAY)
        && !features.has_any(Feature::INTENT)
}

fn queries_past_time_in_first_person(features: &FeatureSequence) -> bool {
    features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE)
        && features.has_any(Feature::PAST_TIME)
        && has_query_word(features)
}

fn reschedules_in_first_person(features: &FeatureSequence) -> bool {
    features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE)
        && features.has_any(Feature::UPDATE_VERB)
        && features.has_any(Feature::DAY_NAME | Feature::PAST_TIME)
        && !asks_chinese_policy(features)
}

fn queries_own_transaction(features: &FeatureSequence) -> bool {
    has_query_word(features)
        && !features.has_any(Feature::INTENT)
        && features.has_sequence(Feature::FIRST_PERSON, Feature::TRANSACTION_VERB, 2)
        && has_completed_action(features)
}

fn queries_dated_transaction(features: &FeatureSequence) -> bool {
    has_query_word(features)
        && features.has_sequence(Feature::PAST_TIME, Feature::TRANSACTION_VERB, 4)
        && has_completed_action(features)
}

fn queries_dated_record(features: &FeatureSequence) -> bool {
    !features.has_any(Feature::INTENT)
        && features.has_sequence(Feature::PAST_TIME, Feature::RECORD, 4)
        && (has_query_word(features)
            || features.has_sequence(Feature::PAST_TIME, Feature::ASPECT_PARTICLE, 1))
}

fn reports_record_delay(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::RECORD, Feature::DELAY, 3)
}

fn reports_non_public_delay(features: &FeatureSequence) -> bool {
    features.has_any(Feature::DELAY)
        && !asks_chinese_policy(features)
        && !features.has_any(Feature::VOLATILE_TOPIC | Feature::LIVE_PHRASE | Feature::SCHEDULED_SERVICE)
}

fn asks_record_completion(features: &FeatureSequence) -> bool {
    has_individual_record(features) && features.has_any(Feature::ASKS_COMPLETION)
}

fn reports_record_progress(features: &FeatureSequence) -> bool {
    has_individual_record(features)
        && !asks_chinese_policy(features)
        && features.has_sequence(Feature::PROGRESS, Feature::ASPECT_PARTICLE, 1)
}

fn asks_time_in_first_person(features: &FeatureSequence) -> bool {
    !asks_chinese_policy(features) && features.has_sequence(Feature::FIRST_PERSON, Feature::ASKS_TIME, 2)
}

fn requests_record_lookup(features: &FeatureSequence) -> bool {
    has_individual_record(features)
        && !asks_chinese_policy(features)
        && !features.has_any(Feature::YES_NO_PARTICLE)
        && features.has_sequence(Feature::LOOKUP_VERB, Feature::RECORD, 6)
}

fn mentions_record_of_own_transaction(features: &FeatureSequence) -> bool {
    !asks_chinese_policy(features)
        && features.has_sequence(Feature::FIRST_PERSON, Feature::TRANSACTION_VERB, 1)
        && has_completed_action(features)
        && features.has_sequence(Feature::ASPECT_PARTICLE, Feature::RECORD, 2)
}

fn asks_transaction_completion(features: &FeatureSequence) -> bool {
    features.has_any(Feature::ASKS_COMPLETION | Feature::ASKS_TIME)
        && features.has_sequence(
            Feature::TRANSACTION_VERB | Feature::CLAUSE_START,
            Feature::ASPECT_PARTICLE,
            2,
        )
}

fn asks_service_worker_arrival(features: &FeatureSequence) -> bool {
    !features.has_any(Feature::VOLATILE_TOPIC)
        && features.has_sequence(Feature::SERVICE_WORKER, Feature::ASKS_TIME | Feature::ASKS_COMPLETION, 2)
}

/// Whether a possessive precedes a listed record. In a compound such as "my card PIN", the last noun decides.
fn has_own_record(features: &FeatureSequence) -> bool {
    features.iter_clause_tails(Feature::POSSESSIVE).any(|rest| {
        let record_index = rest.iter().take(4).position(|word| word.contains(Feature::RECORD));
        record_index
            .is_some_and(|index| !rest.get(index + 1).is_some_and(|next| next.contains(Feature::NON_RECORD)))
    })
}

/// Whether a possessive precedes anything that is not listed as a non-record, as "phone" and "dog" are.
fn has_possible_own_record(features: &FeatureSequence) -> bool {
    features
        .iter_clause_tails(Feature::POSSESSIVE)
        .any(|rest| !rest.iter().take(2).any(|word| word.contains(Feature::NON_RECORD)))
}

/// Whether a possessive precedes a listed record or an unlisted noun, since no list names every kind of record.
fn has_own_item(features: &FeatureSequence) -> bool {
    has_own_record(features) || has_possible_own_record(features)
}

/// Whether the user asks what they may or should do, as in "Can I cancel my order?".
fn states_intent(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::INTENT, Feature::POSSESSIVE, 4)
        || features.has_at_clause_start(Feature::INTENT) && features.has_any(Feature::POLICY)
}

/// Whether the question has an intent, a modal verb or a policy term.
fn has_policy_wording(features: &FeatureSequence) -> bool {
    features.has_any(Feature::INTENT | Feature::MODAL | Feature::POLICY)
}

/// Whether the answer is the same for all users: "Which shops will accept my card?", "Do my points expire?".
fn asks_english_policy(features: &FeatureSequence) -> bool {
    features.has_any(Feature::INTENT | Feature::POLICY)
        || features.has_sequence(Feature::MODAL, Feature::POSSESSIVE, 3)
            && !features.has_any(Feature::LOOKUP_VERB)
}

fn asks_chinese_policy(features: &FeatureSequence) -> bool {
    has_policy_wording(features) || features.has_any(Feature::INABILITY)
}

/// Whether the question asks for a status or a value.
fn has_query_word(features: &FeatureSequence) -> bool {
    features
        .has_any(Feature::PROGRESS | Feature::ASKS_COMPLETION | Feature::ASKS_DETAIL | Feature::LOOKUP_VERB)
}

fn has_completed_action(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::TRANSACTION_VERB, Feature::ASPECT_PARTICLE, 1)
        || features.has_any(Feature::OWN_PAST_ACTION)
}

/// Whether the question names a record of one user, such as a refund. Tickets and flights change for all users.
fn has_individual_record(features: &FeatureSequence) -> bool {
    features.has_any(Feature::RECORD)
        && !features.has_any(Feature::VOLATILE_TOPIC | Feature::LIVE_PHRASE | Feature::PRODUCT_FEATURE)
}
