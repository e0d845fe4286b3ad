//! Detects live questions, whose answer changes within hours.

use super::linear_model::{FeatureGroup, LinearModel};
use super::model_features::{push_rule_feature_pairs, push_word_features};
use super::rule_features::{FeatureSequence, RuleFeature as Feature};
use super::rule_set::define_rule_set;
use crate::text::parse::lexicon::WordRole;
use crate::text::parse::parsed_question::ParsedQuestion;
use crate::text::parse::token::Token;

static MODEL: LinearModel = LinearModel(include_bytes!("../models/live.bin"));

/// The minimum logit of a live question.
const MIN_LIVE_LOGIT: f32 = 0.0;

/// Whether the model classifies a question as live. Its inputs are the result of [`matches_live_rule`] and the
/// words, since no list names every product.
pub fn is_live_question(parsed: &ParsedQuestion, features: &FeatureSequence) -> bool {
    extract_groups(parsed, features).iter().map(|group| MODEL.compute_logit(group)).sum::<f32>()
        >= MIN_LIVE_LOGIT
}

/// The input of the live model for `question`, for training. `question` must not be long.
pub fn extract_live_features(question: &str) -> Vec<FeatureGroup> {
    let parsed = ParsedQuestion::new(question);
    extract_groups(&parsed, &FeatureSequence::new(&parsed.segments)).into()
}

fn extract_groups(parsed: &ParsedQuestion, features: &FeatureSequence) -> [FeatureGroup; 3] {
    let [mut words, mut feature_pairs, mut summary] = <[FeatureGroup; 3]>::default();
    push_word_features(&mut words, 0, &parsed.text, &parsed.segments);
    push_rule_feature_pairs(&mut feature_pairs, 10, features);
    let has_name = parsed.tokens.iter().any(Token::is_name_like);
    let unlisted_count = parsed.tokens.iter().filter(|token| token.role == WordRole::Unlisted).count();
    for token in &parsed.tokens {
        words.push(11, [token.id, has_name.into()]);
    }
    summary.push(12, [matches_live_rule(features).into()]);
    summary
        .push(13, [has_name.into(), unlisted_count.min(3) as u32, features.has_any(Feature::CHINESE).into()]);
    [words, feature_pairs, summary]
}

/// Whether the rules alone classify a question as live.
pub fn matches_live_rule(features: &FeatureSequence) -> bool {
    if matches_exclusion_rule(features) {
        return false;
    }
    if features.has_any(Feature::HOW_TO) {
        !features.has_any(Feature::ASKS_LOCATION | Feature::FIRST_PERSON | Feature::INTENT)
            && matches_how_to_rule(features)
    } else {
        matches_time_rule(features)
            || matches_state_rule(features)
            || matches_availability_rule(features)
            || matches_measurement_rule(features)
    }
}

define_rule_set! {
    /// Rules for questions that mention a volatile topic but have a stable answer.
    fn matches_exclusion_rule;
    examples give matches_live_rule == false;
    asks_about_product_feature: "Is there a price alert for bitcoin?",
    is_hypothetical: "What if the site is down today?",
    asks_policy_for_state: "满员了可以候补吗",
}

fn asks_about_product_feature(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PRODUCT_FEATURE)
}

fn is_hypothetical(features: &FeatureSequence) -> bool {
    features.has_any(Feature::HYPOTHETICAL)
}

fn asks_policy_for_state(features: &FeatureSequence) -> bool {
    features.has_any(Feature::CHINESE)
        && features.has_sequence(Feature::LIVE_PHRASE, Feature::MODAL, 3)
        && !features.has_any(Feature::CURRENT_TIME | Feature::TODAY | Feature::ASKS_TIME)
}

define_rule_set! {
    /// Rules for questions in which a how-to phrase asks for a state and not a method.
    fn matches_how_to_rule;
    examples give matches_live_rule == true;
    asks_condition_today: "How is the pool temperature today?",
    asks_current_condition: "现在路况如何",
    asks_yes_no_about_live_phrase: "怎么买，有货吗",
}

fn asks_condition_today(features: &FeatureSequence) -> bool {
    features.has_any(Feature::TODAY) && features.has_any(Feature::VOLATILE_TOPIC)
}

fn asks_current_condition(features: &FeatureSequence) -> bool {
    features.has_any(Feature::CURRENT_TIME)
        && features.has_any(Feature::VOLATILE_TOPIC)
        && !features.has_any(Feature::TRANSACTION_VERB)
        && features.ends_with(Feature::empty(), Feature::HOW_TO)
}

fn asks_yes_no_about_live_phrase(features: &FeatureSequence) -> bool {
    features.has_any(Feature::YES_NO_PARTICLE) && features.ends_with(Feature::empty(), Feature::LIVE_PHRASE)
}

define_rule_set! {
    /// Rules for questions that refer to the present time.
    fn matches_time_rule;
    examples give matches_live_rule == true;
    has_live_phrase: "Who is winning?",
    asks_about_today: "Is the pool open today?",
    asks_current_value: "What is the current price?",
    ends_with_current_time: "Who is on stage now?",
}

fn has_live_phrase(features: &FeatureSequence) -> bool {
    features.has_any(Feature::LIVE_PHRASE)
}

fn asks_about_today(features: &FeatureSequence) -> bool {
    features.has_any(Feature::TODAY | Feature::ASKS_COMPLETION)
        && (features.has_any(Feature::VOLATILE_TOPIC | Feature::LIMITED_RESOURCE)
            || !features.has_any(Feature::INTENT))
        && !dates_past_transaction(features)
}

fn asks_current_value(features: &FeatureSequence) -> bool {
    let volatile_topics = Feature::VOLATILE_TOPIC
        | Feature::SERVICE_STATE
        | Feature::TRADED_ASSET
        | Feature::QUEUE
        | Feature::ASKS_MEASUREMENT
        | Feature::LIMITED_RESOURCE
        | Feature::VACANT;
    features.has_any(Feature::CURRENT_TIME)
        && features.has_any(volatile_topics)
        && !features.has_sequence(Feature::INTENT, Feature::POSSESSIVE, 3)
}

fn ends_with_current_time(features: &FeatureSequence) -> bool {
    !features.has_any(Feature::INTENT) && features.ends_with(Feature::empty(), Feature::CURRENT_TIME)
}

define_rule_set! {
    /// Rules for questions about the state of a service, a location or a journey.
    fn matches_state_rule;
    examples give matches_live_rule == true;
    asks_whether_state_continues: "Is the kitchen still taking orders?",
    asks_service_state: "Is the bridge closed?",
    asks_presence: "Is the doctor in?",
    asks_about_malfunction: "Is the network having issues?",
}

fn asks_whether_state_continues(features: &FeatureSequence) -> bool {
    features.has_any(Feature::CONTINUATION)
        && features.has_at_clause_start(Feature::COPULA)
        && !features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE | Feature::POLICY)
}

fn asks_service_state(features: &FeatureSequence) -> bool {
    starts_state_question(features) && features.ends_with(Feature::empty(), Feature::SERVICE_STATE)
}

fn asks_presence(features: &FeatureSequence) -> bool {
    starts_state_question(features)
        && features.ends_with(Feature::LIMITED_RESOURCE, Feature::PRESENCE)
        && !features.ends_with(Feature::empty(), Feature::POLICY)
}

fn asks_about_malfunction(features: &FeatureSequence) -> bool {
    features.has_any(Feature::MALFUNCTION)
        && !features.has_any(Feature::FIRST_PERSON)
        && starts_state_question(features)
}

define_rule_set! {
    /// Rules for questions about the availability of a limited resource.
    fn matches_availability_rule;
    examples give matches_live_rule == true;
    asks_for_vacant_resource: "Any drivers nearby?",
    asks_numbered_item_availability: "Is size 42 available?",
    asks_remaining_stock: "Are there tickets left?",
    asks_whether_any_remain: "Any croissants left?",
    asks_remainder_of_resource: "还有几个车位",
    asks_yes_no_about_remainder: "还有卧铺吗",
}

fn asks_for_vacant_resource(features: &FeatureSequence) -> bool {
    (features.has_any(Feature::ASKS_EXISTENCE)
        || features.has_any(Feature::AVAILABLE) && features.has_at_clause_start(Feature::COPULA))
        && (features.has_sequence(Feature::LIMITED_RESOURCE, Feature::VACANT, 2)
            || features.has_sequence(Feature::VACANT | Feature::CHINESE, Feature::LIMITED_RESOURCE, 3))
}

fn asks_numbered_item_availability(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::DIGITS, Feature::AVAILABLE, 1)
}

fn asks_remaining_stock(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::VOLATILE_TOPIC, Feature::REMAINING, 3)
}

fn asks_whether_any_remain(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::ASKS_EXISTENCE, Feature::REMAINING, 4)
}

fn asks_remainder_of_resource(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::ASKS_REMAINDER, Feature::VOLATILE_TOPIC | Feature::LIMITED_RESOURCE, 4)
}

fn asks_yes_no_about_remainder(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::ASKS_REMAINDER, Feature::YES_NO_PARTICLE, 6)
        && !features.has_sequence(Feature::ASKS_REMAINDER, Feature::ALTERNATIVE, 2)
}

define_rule_set! {
    /// Rules for questions about a market price, a waiting time or the position of a vehicle.
    fn matches_measurement_rule;
    examples give matches_live_rule == true;
    asks_asset_price: "How much is bitcoin?",
    asks_exchange_rate: "How much is 100 dollars in euros?",
    asks_queue_length: "How long is the queue?",
    asks_next_departure: "When is the next train?",
    asks_numbered_service_status: "Which gate is flight 212 at?",
}

fn asks_asset_price(features: &FeatureSequence) -> bool {
    features.has_any(Feature::TRADED_ASSET) && features.has_any(Feature::PRICE)
}

fn asks_exchange_rate(features: &FeatureSequence) -> bool {
    features.has_any(Feature::PRICE | Feature::ASKS_MEASUREMENT)
        && features.has_sequence(Feature::CURRENCY, Feature::CURRENCY, 4)
        && (!features.has_any(Feature::RECORD) || features.ends_with(Feature::CURRENCY, Feature::PRICE))
}

fn asks_queue_length(features: &FeatureSequence) -> bool {
    features.has_any(Feature::QUEUE) && features.has_any(Feature::ASKS_LENGTH)
}

fn asks_next_departure(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::NEXT, Feature::SCHEDULED_SERVICE, 3)
}

fn asks_numbered_service_status(features: &FeatureSequence) -> bool {
    features.has_any(Feature::SCHEDULED_SERVICE)
        && features.has_any(Feature::TRAVEL_STATUS)
        && features.has_any(Feature::DIGITS)
}

/// Whether "today" only identifies a transaction, as in 今天买的票可以退吗.
fn dates_past_transaction(features: &FeatureSequence) -> bool {
    features.has_any(Feature::MODAL)
        && features.has_sequence(Feature::TODAY, Feature::TRANSACTION_VERB, 1)
        && features.has_sequence(Feature::TRANSACTION_VERB, Feature::ASPECT_PARTICLE, 1)
}

fn starts_state_question(features: &FeatureSequence) -> bool {
    features.has_at_clause_start(Feature::ASKS_STATE | Feature::PAST_AUXILIARY)
}
