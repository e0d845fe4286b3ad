//! The personal, live and private-number classifiers, on inputs that the case files do not cover.

use semcache::text::{Question, contains_private_number, is_personal_exchange};

#[test]
fn exchange_classifier_detects_record_statement_at_end_of_answer() {
    let question = Question::new("How do returns work?");
    let policy_text = "Returns are free within 30 days, and items must be unworn. ".repeat(20);
    assert!(!is_personal_exchange(&question, policy_text.as_bytes()));
    for statement in [
        "You have 1,240 points.",
        "Your balance is $100.",
        "The pickup code is 4821.",
        "Your jacket was delivered on Monday.",
        "Our records show two returns.",
        "We sent a text to 138****6072.",
        "您的积分余额为1240分。",
    ] {
        assert!(
            is_personal_exchange(&question, format!("{policy_text}{statement}").as_bytes()),
            "{statement}"
        );
    }
}

#[test]
fn live_classifier_detects_price_or_stock_of_named_product() {
    for text in
        ["What is the price of the Kindle?", "iPhone 15多少钱", "How much is the Dyson V15?", "小米14有货吗"]
    {
        assert!(Question::new(text).is_live(), "{text}");
    }
}

#[test]
fn private_number_scan_ignores_serialized_embeddings() {
    let mut rng = fastrand::Rng::with_seed(1);
    let floats: Vec<f32> = (0..200_000).map(|_| rng.f32() - 0.5).collect();
    let doubles: Vec<f64> = floats.iter().map(|&value| f64::from(value) / 1000.0).collect();
    let binary: Vec<u8> = floats.iter().flat_map(|value| value.to_le_bytes()).collect();
    let tokens: Vec<u32> = (0..50_000).map(|_| rng.u32(..100_000)).collect();
    assert!(!contains_private_number(&binary));
    for text in [
        format!("{floats:?}"),
        format!("{doubles:?}"),
        format!("{doubles:?}").replace(',', ""),
        format!("{tokens:?}"),
    ] {
        assert!(!contains_private_number(text.as_bytes()), "{}", &text[..60]);
    }
}

#[test]
fn classifiers_pass_keywords_and_placeholders() {
    for text in [
        "q",
        "a",
        "q1",
        "foo",
        "test",
        "question",
        "question 17",
        "question 99999",
        "question number 123456",
        "refund policy",
        "refund policy 4821",
        "hello",
        "你好",
        "first",
        "other",
        "one",
        "old",
        "new",
        "second question",
        "another question",
    ] {
        let question = Question::new(text);
        assert!(!question.is_personal() && !question.is_live(), "{text}");
        for answer in ["a", "answer 17", "42", "An answer."] {
            assert!(!is_personal_exchange(&question, answer.as_bytes()), "{text}: {answer}");
        }
    }
}

#[test]
fn classifiers_apply_to_long_questions() {
    let filler = "The warranty covers parts and labour for two years. ".repeat(2000);
    assert!(!Question::new(&filler).is_personal());
    for private in ["write to ana@example.com", "card 4111 1111 1111 1111", "call (202) 555-0143"] {
        assert!(Question::new(&format!("{filler}{private} {filler}")).is_personal(), "{private}");
    }
    assert!(Question::new(&format!("{filler}\nUser: where is my order?")).is_about_own_records());
    assert!(Question::new(&format!("{filler}\n这款现在有货吗？")).is_live());
}
