//! The guards, on inputs that the case files do not cover: other languages, custom terms and rare words.

use std::assert_matches;

use semcache::matching::{CustomTerms, GuardMode, MatchPolicy, MatchValidator, MissReason};
use semcache::text::Question;

use crate::{build_default_policy, run_guards, verify_match};

#[test]
fn guards_compare_digits_and_codes_in_other_languages() {
    for (a, b, expected) in [
        ("¿Cuánto cuesta enviar 5 kg?", "¿Cuánto cuesta enviar 50 kg?", Err(MissReason::Number)),
        ("Что значит ошибка E21?", "Что значит ошибка F21?", Err(MissReason::Name)),
        ("ما سعر ٣ تذاكر", "ما سعر ٥ تذاكر", Err(MissReason::Number)),
        ("3日以内に返品できますか", "30日以内に返品できますか", Err(MissReason::Number)),
        ("Wie kann ich mein Passwort ändern?", "Wie ändere ich mein Kennwort?", Ok(())),
        ("¿Cómo cambio mi contraseña?", "¿Cómo puedo modificar mi clave?", Ok(())),
        ("Comment annuler ma commande ?", "Comment puis-je annuler une commande ?", Ok(())),
        ("パスワードを変更する方法", "パスワードの変え方を教えて", Ok(())),
        ("비밀번호를 어떻게 바꾸나요", "비밀번호 변경 방법", Ok(())),
    ] {
        assert_eq!(run_guards(a, b), expected, "{a} / {b}");
    }
}

#[test]
fn number_guard_compares_values_across_notations() {
    let groups: [&[&str]; 7] = [
        &[
            "1500",
            "1,500",
            "1.5k",
            "fifteen hundred",
            "one thousand five hundred",
            "一千五",
            "一千五百",
            "1千5",
        ],
        &["1005", "one thousand and five", "一千零五"],
        &["250000", "25万", "二十五万", "two hundred fifty thousand"],
        &["90 minutes", "1.5 hours", "one and a half hours", "一个半小时"],
        &["3:30 pm", "15:30", "下午三点半", "下午3点30分"],
        &["3:30 am", "凌晨三点半"],
        &["-5", "minus five", "零下五"],
    ];
    for (group_a, a) in
        groups.iter().enumerate().flat_map(|(group_a, group)| group.iter().map(move |a| (group_a, a)))
    {
        for (group_b, b) in
            groups.iter().enumerate().flat_map(|(group_b, group)| group.iter().map(move |b| (group_b, b)))
        {
            let result = run_guards(&format!("是 {a}"), &format!("是 {b}"));
            assert_eq!(result == Err(MissReason::Number), group_a != group_b, "{a} / {b}");
        }
    }
}

#[test]
fn has_number_ignores_idiomatic_numerals() {
    for (text, expected) in [
        ("which one is best", false),
        ("问一下怎么退货", false),
        ("within seven days", true),
        ("七天内", true),
        ("one day pass", true),
        ("iphone15", true),
    ] {
        assert_eq!(Question::new(text).has_number(), expected, "{text}");
    }
}

#[test]
fn guard_mode_no_disables_guards() {
    let disabled_policy = MatchPolicy { guard_mode: GuardMode::No, ..build_default_policy() };
    assert_eq!(
        verify_match(
            &MatchValidator::default(),
            &disabled_policy,
            "I want to return this",
            "I don't want to return this",
            0.99
        ),
        Ok(())
    );
    assert_eq!(run_guards("I want to return this", "I don't want to return this"), Err(MissReason::Negation));
}

#[test]
fn custom_terms_add_opposites_and_names() {
    let terms =
        CustomTerms::parse(" Water / Feed ，續期／轉讓;\n", "daily news,, Fresh Start、快乐").unwrap();
    let custom_policy = MatchPolicy { custom_terms: terms, ..build_default_policy() };
    for (a, b, reason) in [
        ("when do I water the plant", "when should the plant get feeding", MissReason::Opposite),
        ("合同怎么续期", "合同怎么转让", MissReason::Opposite),
        ("what does the box cost", "what does the fresh start box cost", MissReason::Name),
        ("套餐多少钱", "快乐套餐多少钱", MissReason::Name),
    ] {
        assert_matches!(run_guards(a, b), Ok(()) | Err(MissReason::Word), "{a} / {b}");
        assert_eq!(
            verify_match(&MatchValidator::default(), &custom_policy, a, b, 0.99),
            Err(reason),
            "{a} / {b}"
        );
    }
    assert_eq!(
        verify_match(
            &MatchValidator::default(),
            &custom_policy,
            "price of Fresh Start",
            "fresh start price",
            0.99
        ),
        Ok(())
    );
}

#[test]
fn custom_terms_parse_reports_cause_of_error() {
    for (opposites, names, expected_message) in [
        ("lease buy", "", "'lease buy' is not two different terms"),
        ("buy/BUY", "", "not two different terms"),
        ("lease/", "", "has no letter or digit"),
        ("", &"x".repeat(101), "over 100 bytes"),
        ("", &"ab,".repeat(3000), "limit of 8192"),
    ] {
        let error = CustomTerms::parse(opposites, names).unwrap_err();
        assert!(error.contains(expected_message), "{error}");
    }
}

#[test]
fn name_guard_treats_rare_word_as_name() {
    let (base_question, with_rare_word, with_frequent_word) =
        ("how do I clean the filter", "how do I clean the zorbex filter", "how do I clean the hepa filter");
    assert_eq!(run_guards(base_question, with_rare_word), Err(MissReason::Word));
    let mut validator = MatchValidator::default();
    for index in 0..300 {
        validator.record_stored_question(&Question::new(&format!("does hepa filter {index} fit")), None);
        validator.resize_for_entries(index);
    }
    assert_eq!(
        verify_match(&validator, &build_default_policy(), with_rare_word, base_question, 0.99),
        Err(MissReason::Name)
    );
    assert_eq!(
        verify_match(&validator, &build_default_policy(), with_frequent_word, base_question, 0.99),
        Err(MissReason::Word)
    );
}

#[test]
fn document_frequencies_scale_with_entry_count() {
    let mut validator = MatchValidator::default();
    for index in 0..20_000 {
        validator.record_stored_question(&Question::new(&format!("does filter {index} fit")), None);
        validator.resize_for_entries(index.min(1000));
    }
    assert!((4096..=32_000).contains(&validator.memory_usage()), "{}", validator.memory_usage());
    validator.resize_for_entries(0);
    assert!(validator.memory_usage() <= 1024);
    validator.validate().unwrap();
}

#[test]
fn synonym_phrase_does_not_hide_a_negation_or_an_opposite() {
    for (a, b, expected) in [
        ("认证通过了，接下来怎么做", "认证未通过，接下来怎么做", MissReason::Negation),
        ("How do I clock in?", "How do I clock out?", MissReason::Opposite),
    ] {
        assert_eq!(run_guards(a, b), Err(expected), "{a} / {b}");
    }
}
