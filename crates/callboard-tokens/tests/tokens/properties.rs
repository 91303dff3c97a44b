use callboard_tokens::estimate;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn text(longest: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(any::<char>(), 1..longest).prop_map(String::from_iter)
}

#[test]
fn only_the_empty_text_is_free() {
    assert_eq!(estimate(""), 0);
    for character in '\0'..=char::MAX {
        let mut bytes = [0; 4];
        let text = character.encode_utf8(&mut bytes);
        assert!((1..=text.len()).contains(&estimate(text)), "{character:?}");
    }
}

#[test]
fn windows_may_cut_characters_at_every_length() {
    for unit in ["word ", "слово ", "言葉", "🎭", "aя語🎭"] {
        let text = unit.repeat(6000 / unit.len());
        let short = unit.repeat(2000 / unit.len());
        let rate = estimate(&short) as f64 / short.len() as f64;
        for end in (2000..text.len()).filter(|&end| text.is_char_boundary(end)) {
            let ratio = estimate(&text[..end]) as f64 / (rate * end as f64);
            assert!((0.9..1.1).contains(&ratio), "{end} bytes of {unit:?}: {ratio}");
        }
    }
}

#[test]
fn windows_do_not_lock_onto_a_column() {
    // Evenly spaced windows would all see the digits, or all see the padding.
    let row = format!("{:<127}\n", "31,41,59,".repeat(7));
    let each = estimate(&row.repeat(16)) as f64 / 16.0;
    for rows in (1..=64).map(|n| n * 64) {
        let ratio = estimate(&row.repeat(rows)) as f64 / (each * rows as f64);
        assert!((0.65..1.35).contains(&ratio), "{rows} rows: {ratio}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(200),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_takes_from_one_token_to_one_a_byte(unit in text(300), times in 1..200usize) {
        let text = unit.repeat(times);
        prop_assert!((1..=text.len()).contains(&estimate(&text)));
    }

    #[test]
    fn the_count_grows_with_the_length(unit in text(300), times in 16..200usize) {
        let once = estimate(&unit.repeat(times));
        let fourfold = estimate(&unit.repeat(4 * times));
        prop_assert!((3 * once - 2..=5 * once + 2).contains(&fourfold), "{once}, {fourfold}");
    }
}
