//! The normalizer, on edge cases that the case file does not cover.

use semcache::text::Question;

fn has_same_normalized_text(a: &str, b: &str) -> bool {
    Question::new(a).get_normalized() == Question::new(b).get_normalized()
}

#[test]
fn normalizer_merges_typographic_variants() {
    for (a, b) in [
        ("頭髮可以染嗎", "头发可以染吗"),
        ("乾洗多少錢", "干洗多少钱"),
        ("帳號怎麼註銷", "账号怎么注销"),
        ("在哪裡看週報", "在哪里看周报"),
        ("「待付款」是什麼", "\"待付款\"是什么"),
        ("ｶﾀｶﾅ", "カタカナ"),
        ("⼈⼯客服", "人工客服"),
        ("ﬁle a claim", "file a claim"),
        ("ΠΏΣ ΠΛΗΡΏΝΩ", "πώς πληρώνω"),
        ("line one\r\n\tline two", "line one line two"),
        ("I ❤️ it", "I ❤ it"),
        ("open 9–5", "open 9-5"),
        ("包邮吗～", "包邮吗"),
        ("error 403!!!", "error 403"),
    ] {
        assert!(has_same_normalized_text(a, b), "{a} / {b}");
    }
}

#[test]
fn normalizer_keeps_different_meanings_distinct() {
    for (a, b) in [
        ("怎麼下麵", "怎麼下面"),
        ("what is 5!", "what is 5"),
        ("what does git add . do", "what does git add do"),
        ("explain git add .", "explain git add"),
        ("explain cd ..", "explain cd ."),
        ("git branch -D", "git branch -d"),
        ("is 100 Mb enough", "is 100 MB enough"),
        ("what is $?", "what is $"),
        ("选1。5号呢", "选1.5号呢"),
        ("1, 000", "1,000"),
        ("二十 一号", "二十一号"),
        ("H₂O", "H2O"),
        ("1½ cups", "11/2 cups"),
        ("아버지가 방에", "아버지 가방에"),
        ("👨\u{200d}👩\u{200d}👧", "👨👩👧"),
        ("résumé", "resume"),
    ] {
        assert!(!has_same_normalized_text(a, b), "{a} / {b}");
    }
}

#[test]
fn normalizer_leaves_long_question_unchanged() {
    for (short, long) in [("Ab ".repeat(133), "Ab ".repeat(134)), ("問".repeat(256), "問".repeat(257))] {
        assert!(!Question::new(&short).is_long());
        assert!(Question::new(&long).is_long());
        assert_eq!(Question::new(&long).get_normalized(), long);
    }
}

#[test]
fn is_blank_accepts_only_whitespace_and_invisible_characters() {
    for text in ["", " \t\n", "\u{feff}\u{3000}\u{200b}", "\u{200d}", &" ".repeat(1000)] {
        assert!(Question::new(text).is_blank(), "{text:?}");
    }
    assert!(!Question::new("?").is_blank());
}

#[test]
fn normalizer_keeps_case_and_whitespace_in_code_and_payloads() {
    for (a, b) in [
        ("Is `a  b` valid", "Is `a b` valid"),
        ("db:\n  port: 1", "db:\nport: 1"),
        ("Translate: It is ready.", "Translate: It is ready?"),
        ("Is 'Admin' a valid role", "Is 'admin' a valid role"),
        ("call parseConfig", "call parseconfig"),
        ("In Rust, what is Self", "In Rust, what is self"),
        ("转成简体 後來", "转成简体 后来"),
    ] {
        assert!(!has_same_normalized_text(a, b), "{a} / {b}");
    }
}

#[test]
fn normalizer_folds_question_around_code() {
    for (a, b) in [
        ("What does a==b return?", "what does a==b return"),
        ("Is 'Admin' A Valid Role?", "is 'Admin' a valid role"),
        ("Question: How do I pay?", "question: how do i pay"),
        ("Do you support Python 3.12?", "do you support python 3.12"),
        ("Name: Ana\r\nCity: Porto", "Name: Ana\nCity: Porto"),
    ] {
        assert!(has_same_normalized_text(a, b), "{a} / {b}");
    }
}
