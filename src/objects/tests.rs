use prost::Message;
use serde_json::{Value, json};

use super::address::{Address, Wanted};
use super::changes::{Trace, Verb};
use super::metadata::{Entry, Envelope, Fields, Object, ObjectMeta, Time, TypeMeta};
use super::shares::{self, WithData};

/// Each manager with the time of its last change, and its fields.
fn in_json(managers: &[(&str, i64, Value)], mut object: Value) -> Vec<u8> {
    let entry = |(name, time, fields): &(&str, i64, Value)| json!({"manager": name, "time": crate::api::time_of(*time), "fieldsV1": fields});
    object["metadata"]["managedFields"] = managers.iter().map(entry).collect();
    object.to_string().into()
}

pub fn terminating() -> Vec<u8> {
    json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}).to_string().into()
}

#[test]
fn a_key_names_its_object() {
    let read = |key: &str| Address::of(key.as_bytes(), "/k8s/prod/").map(|it| format!("{} {it}", it.namespace));
    let cases = [
        ("deployments/shop/web", "shop deployments/web"),
        ("services/specs/shop/web", "shop services/web"),
        ("services/endpoints/shop/web", "shop endpoints/web"),
        ("minions/cp1.example.com", " nodes/cp1.example.com"),
        ("example.com/tills/shop/front", "shop tills.example.com/front"),
        (
            "apiextensions.k8s.io/customresourcedefinitions/tills.example.com",
            " customresourcedefinitions.apiextensions.k8s.io/tills.example.com",
        ),
    ];
    cases.iter().for_each(|(key, meant)| assert_eq!(read(&format!("/k8s/prod/{key}")).unwrap(), *meant));
    assert_eq!(["compact_rev_key", "/k8s/production/pods/a/b", "/k8s/prod/health"].map(read), [None, None, None]);
}

#[test]
fn a_kind_is_known_without_the_api() {
    let is = |(typed, resource): (&str, &str)| typed.parse::<Wanted>().unwrap().is_kind_of(resource);
    let same = [
        ("Ingress", "ingresses"),
        ("networkpolicy", "networkpolicies"),
        ("deployments.apps", "deployments"),
        ("till", "tills.example.com"),
    ];
    let other = [
        ("pod", "podtemplates"),
        ("services.serving.knative.dev", "services"),
        ("tills.other.com", "tills.example.com"),
    ];
    assert_eq!((same.map(is), other.map(is)), ([true; 4], [false; 3]));
    let core = "svc".parse::<Wanted>().unwrap().of_kind("services");
    assert!(core.is_kind_of("services") && !core.is_kind_of("services.serving.knative.dev"));
    assert!(["", "cm/", "cm/shop/settings"].iter().all(|text| text.parse::<Wanted>().is_err()));
}

#[test]
fn bytes_go_to_who_owns_them_and_not_to_who_wrote_last_or_owns_most_fields() {
    let labels =
        json!({"f:metadata": {"f:labels": {"f:a": {}, "f:b": {}, "f:c": {}}, "f:annotations": {"f:note": {}}}});
    let managers = [("filler", 1, json!({"f:data": {"f:blob": {}}})), ("labeller", 2, labels)];
    let entry = |(name, _, fields): &(&str, i64, Value)| Entry {
        manager: (*name).into(),
        fields: Fields { raw: fields.to_string().into() },
        time: Time::default(),
        subresource: String::new(),
    };
    let annotations = [("note".into(), vec![0; 996])].into();
    let metadata =
        ObjectMeta { annotations, managed_fields: managers.iter().map(entry).collect(), deletion_timestamp: None };
    let object = [
        Object { metadata }.encode_to_vec(),
        WithData { data: [("blob".into(), vec![0; 8_000])].into() }.encode_to_vec(),
    ]
    .concat();
    let protobuf =
        [b"k8s\0".to_vec(), Envelope { type_meta: TypeMeta { kind: "ConfigMap".into() }, object }.encode_to_vec()]
            .concat();
    let json = in_json(
        &managers,
        json!({"metadata": {"annotations": {"note": "x".repeat(994)}}, "data": {"blob": "x".repeat(8_000)}}),
    );
    for value in [protobuf, json] {
        assert_eq!(shares::of(&value, 10_000), [("filler".into(), 9_000), ("labeller".into(), 1_000)].into());
    }
    let nobody = |value: &[u8]| shares::of(value, 1).into_keys().collect::<String>();
    assert_eq!(
        [nobody(b"k8s:enc:aescbc:v1:a:b"), nobody(b"k8s\0\xff"), nobody(b"{}")],
        ["(encrypted)", "(unknown)", "(unknown)"]
    );
}

#[test]
fn a_writer_is_named_only_where_it_is_known() {
    let trace =
        |times: [i64; 2]| Trace::of(&in_json(&[("a", times[0], json!({})), ("b", times[1], json!({}))], json!({})));
    let writer =
        |now, before: Option<[i64; 2]>, seen| trace(now).writer(2, before.map(trace).as_ref(), seen).map(str::to_owned);
    // A writer that was catching up saw it late.
    assert_eq!(
        [writer([10, 50], None, 51), writer([50, 50], Some([50, 10]), 99)],
        [Some("b".into()), Some("b".into())]
    );
    // Two in one second, and the removal of a field.
    assert_eq!(
        [writer([50, 50], None, 50), writer([10, 50], None, 99), writer([10, 50], Some([10, 50]), 52)],
        [None, None, None]
    );
    let doomed = Trace::of(&terminating());
    assert_eq!([doomed.verb(5, None), doomed.verb(6, Some(&doomed))], [Verb::Deleting, Verb::Changed]);
}
