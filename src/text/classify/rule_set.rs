//! Declares sets of named classification rules, each with a tested example.

/// Defines the function `$rule_set`, which returns whether any listed rule matches a `FeatureSequence`.
///
/// Each rule is a `fn(&FeatureSequence) -> bool`, listed with an example question. The macro generates a unit test
/// for each rule: the rule must match its example, and `$classifier`, the function that uses the set, must return
/// `$expected` for it.
macro_rules! define_rule_set {
    (
        $(#[$attribute:meta])*
        $visibility:vis fn $rule_set:ident;
        examples give $classifier:ident == $expected:literal;
        $($rule:ident: $example:literal,)+
    ) => {
        $(#[$attribute])*
        $visibility fn $rule_set(features: &FeatureSequence) -> bool {
            $($rule(features))||+
        }

        #[cfg(test)]
        mod $rule_set {
            $(
                #[test]
                fn $rule() {
                    let parsed = $crate::text::parse::parsed_question::ParsedQuestion::new($example);
                    let features = super::FeatureSequence::new(&parsed.segments);
                    assert!(super::$rule(&features), "the rule does not match {:?}", $example);
                    assert_eq!(super::$classifier(&features), $expected, "wrong class for {:?}", $example);
                }
            )+
        }
    };
}

pub(super) use define_rule_set;
