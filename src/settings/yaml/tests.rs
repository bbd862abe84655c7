use serde_json::{Value, json};

use super::{object, objects, parse, to_string};
use crate::settings::spec::Spec;

/// The values on the right are what kubectl makes of the text on the left.
#[test]
fn scalars_and_merges_are_read_as_kubectl_reads_them() {
    for (text, expected) in [
        ("[yes, No, ON, y, yEs, 'yes']", json!([true, false, true, true, "yEs", "yes"])),
        ("[0644, 0o17, -0x1f, 1_000, 1e3, 1.0, 1.5]", json!([420, 15, -31, 1000, 1000, 1, 1.5])),
        ("[1e999, inf, 2001-01-01, 1:30, ~]", json!(["1e999", "inf", "2001-01-01", "1:30", null])),
        ("{<<: {a: 2, b: 2}, a: 1}", json!({"a": 1, "b": 2})),
        ("{a: 1, <<: {a: 2, b: 2}}", json!({"a": 2, "b": 2})),
        ("{<<: [{a: 5}, {a: 2, b: 2}]}", json!({"a": 5, "b": 2})),
        ("{<<: {a: 1}, <<: {b: 2}, '<<': 3}", json!({"a": 1, "b": 2, "<<": 3})),
        ("[&a {x: 1}, &b {<<: *a, z: 2}, [{<<: *b}]]", json!([{"x": 1}, {"x": 1, "z": 2}, [{"x": 1, "z": 2}]])),
    ] {
        assert_eq!(parse::<Value>(text), Ok(expected), "{text}");
    }
}

#[test]
fn text_stays_as_typed_through_aliases_and_merges() {
    let text = "podAnnotations: {é: &n 0755}\nenv: &e {A: on, B: *n, C: 1.10, D: 12e4567, E: !!int 010}\n\
                nodes: [{name: no, env: {<<: *e}}]";
    let spec: Spec = parse(text).unwrap();
    assert_eq!(spec.env.values().map(|text| &text.0).collect::<Vec<_>>(), ["on", "0755", "1.10", "12e4567", "010"]);
    assert_eq!((spec.nodes[0].name.0.as_str(), &spec.nodes[0].env), ("no", &spec.env));
}

#[test]
fn a_field_that_is_null_is_left_out() {
    let text = "{args: null, nodes: ~, probe: , rollout: {hitless: null}, resources: {limits: null}, metrics: null}";
    assert_eq!(parse::<Spec>(text), Ok(Spec::default()));
    assert!(parse::<Spec>("rolout: null").unwrap_err().contains("did you mean `rollout`?"));
    assert!(parse::<Spec>("rollout: [true]").unwrap_err().starts_with("rollout: this is a list"));
}

#[test]
fn an_object_is_found_in_a_list_and_among_other_kinds() {
    let wanted = json!({"apiVersion": "v1", "kind": "Pod", "a": 1});
    for text in [
        "{kind: List, apiVersion: v1, items: [{kind: Secret}, {apiVersion: v1, kind: Pod, a: 1}]}",
        "{kind: PodList, apiVersion: v1, items: [{a: 1}]}",
        "kind: Namespace\n---\n{apiVersion: v1, kind: Pod, a: 1}",
    ] {
        assert_eq!(object::<Value>(text, "Pod").as_ref(), Ok(&wanted), "{text}");
        assert_eq!(objects(text).unwrap().last(), Some(&wanted));
    }
    assert!(object::<Value>("{kind: List, items: []}", "Pod").unwrap_err().contains("no `kind: Pod`"));
}

#[test]
fn hostile_files_are_refused() {
    let doubling = |step: fn(usize) -> String| {
        (1..30).fold("a0: &a0 {x: 1}\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} {}\n", step(n - 1)))
    };
    for (text, message) in [
        (doubling(|n| format!("[*a{n}, *a{n}]")), "aliases"),
        (doubling(|n| format!("{{<<: [*a{n}, *a{n}]}}")), "aliases"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(50_000)), "aliases"),
        (format!("[{}]", "0,".repeat(200_000)), "100000 values"),
        ("[".repeat(900_000), "nested"),
        ("[\"]\",".repeat(100_000), "nested"),
        ("- ".repeat(400_000), "nested"),
        ("#".repeat(2 << 20), "1 MiB"),
    ] {
        let error = parse::<Value>(&text).unwrap_err();
        assert!(error.contains(message), "{message}: {error}");
    }
}

#[test]
fn brackets_in_text_are_no_nesting() {
    assert_eq!(parse::<Value>(&format!("'{}'", "[".repeat(1000))), Ok("[".repeat(1000).into()));
}

#[test]
fn a_slip_in_the_syntax_names_its_line_and_the_remedy() {
    for (text, remedy) in [
        ("a:\n\tb: c", "indent with spaces"),
        ("\n```yaml\na: b", "fence"),
        ("\na: b: c", "quote the value"),
        ("\na: !b c", "quote a value that starts with `!`"),
        ("a: 1\na: 2", "keep one"),
        ("\n<<: 1", "needs a map"),
    ] {
        let error = parse::<Value>(text).unwrap_err();
        assert!(error.contains("line 2") && error.contains(remedy), "{text}: {error}");
    }
}

#[test]
fn written_yaml_quotes_what_kubernetes_would_take_for_a_boolean_or_a_number() {
    let value = json!({"on": ["no", "1_000", "0644", "", "a: b", "a/b", {"x": [[1], {}], "z": true}]});
    let text = to_string(&value).unwrap();
    assert!(text.starts_with("\"on\":\n- \"no\"\n- \"1_000\"\n- \"0644\"\n- \"\"\n- \"a: b\"\n- a/b\n"), "{text}");
    assert_eq!(parse::<Value>(&text).unwrap(), value);
}
