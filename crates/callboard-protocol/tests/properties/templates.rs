//! Matching URIs against templates.

use callboard_protocol::UriTemplate;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::spelling::text;

fn encoded(value: &str) -> String {
    utf8_percent_encode(value, NON_ALPHANUMERIC).to_string()
}

fn filled() -> impl Strategy<Value = String> {
    (any::<char>(), text()).prop_map(|(first, rest)| format!("{first}{rest}"))
}

/// Strings of the characters that mean something to a template, a URI or a regular expression.
fn soup() -> impl Strategy<Value = String> {
    let pieces = "{ } {a} {+b} {/c} {.d} {#e} {?f,g} a : / ? # & = , . + * ( [ \\ $ % %41 %ff é";
    vec(select(pieces.split(' ').collect::<Vec<_>>()), 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn an_expanded_template_gives_back_its_values(
        path in vec(
            (select(vec!["/", "-(", "$*/", ":"]), select(vec!["", "+", "#", "/", "."]), filled()),
            1..4,
        ),
        query in subsequence(vec!["q", "qq", "r"], 0..=3).prop_shuffle(),
        query_value in text(),
    ) {
        let (mut template, mut uri) = (String::from("x://h"), String::from("x://h"));
        let mut expected = Vec::new();
        for (name, (literal, operator, value)) in ["a", "b", "c"].into_iter().zip(path) {
            template += &format!("{literal}{{{operator}{name}}}");
            uri += &format!("{literal}{}{}", operator.trim_matches('+'), encoded(&value));
            expected.push((name, value));
        }
        template += "{?q,qq,r}";
        for (index, name) in query.into_iter().enumerate() {
            let value = format!("{name}{query_value}");
            uri += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, encoded(&value));
            expected.push((name, value));
        }
        expected.sort();
        let parsed = UriTemplate::parse(&template).unwrap();
        prop_assert_eq!(parsed.matches(&uri), Some(expected), "{} against {}", uri, template);
    }

    #[test]
    fn a_template_with_no_variables_matches_only_itself(fixed in soup(), other in soup()) {
        let fixed = fixed.replace(['{', '}'], "");
        let template = UriTemplate::parse(&fixed).unwrap();
        prop_assert_eq!(template.matches(&fixed), Some(vec![]));
        prop_assert_eq!(template.matches(&format!("{fixed}{other}")).is_some(), other.is_empty());
    }

    #[test]
    fn a_plain_variable_stays_in_its_segment_and_a_reserved_one_does_not(
        separator in select(vec!['/', '?', '#']),
        value in filled(),
    ) {
        let uri = format!("x://{0}{separator}{0}", encoded(&value));
        let [plain, reserved] = ["x://{a}", "x://{+a}"].map(|it| UriTemplate::parse(it).unwrap());
        prop_assert_eq!(plain.matches(&uri), None);
        let whole = format!("{value}{separator}{value}");
        prop_assert_eq!(reserved.matches(&uri), Some(vec![("a", whole)]));
    }

    #[test]
    fn any_template_is_refused_with_a_reason_or_gives_only_its_own_variables(
        template in soup(),
        uri in soup(),
    ) {
        match UriTemplate::parse(&template) {
            Err(reason) => prop_assert!(!reason.to_string().is_empty()),
            Ok(parsed) => {
                for (name, _) in parsed.matches(&uri).into_iter().flatten() {
                    prop_assert!(parsed.variables().any(|known| known == name));
                }
            }
        }
    }
}

/// A matcher that backtracks would try about 20,000 to the fifth splits of each URI.
#[test]
fn a_long_uri_that_almost_matches_in_countless_ways_is_settled() {
    let uri = format!("x://{}", "a-".repeat(20_000));
    for template in ["x://{a}-{b}-{c}-{d}-{e}-{f}!", "x://{+a}-{+b}-{+c}-{+d}-{+e}-{+f}!"] {
        let template = UriTemplate::parse(template).unwrap();
        assert_eq!(template.matches(&uri), None);
        assert_eq!(template.matches(&format!("{uri}!")).map(|values| values.len()), Some(6));
    }
    let crowded = format!("x://h?{}b=found", "a&=&bb=1&".repeat(20_000));
    let template = UriTemplate::parse("x://h{?a,b}").unwrap();
    assert_eq!(template.matches(&crowded), Some(vec![("b", "found".into())]));
}

#[test]
fn a_value_that_does_not_decode_to_text_matches_nothing() {
    let template = UriTemplate::parse("x://{a}{?b}").unwrap();
    for uri in ["x://%ff", "x://%C3", "x://a?b=%ED%A0%80"] {
        assert_eq!(template.matches(uri), None, "{uri}");
    }
}
