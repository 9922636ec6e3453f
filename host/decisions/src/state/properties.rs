//! What holds for any essence, diff and state.

use proptest::{collection, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use wopf_contract::{FieldValue, Handler, HandlerType, Kind, Path};
use wopf_object::{Now, Object};

use super::{
    json::json_len,
    snapshot::{BUDGET, Snapshot},
    *,
};
use crate::plan::{Plan, Scope};

/// Few keys, so that two values have some in common; now and then too long or too many to be kept.
fn values() -> impl Strategy<Value = Value> {
    let key = || prop_oneof![4 => "[ab0]", 1 => "\\PC{0,3}", 1 => "[\"\n.\\[]"];
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        4 => (0..3).prop_map(Value::from),
        2 => any::<f64>().prop_map(Value::from),
        2 => ".{0,8}".prop_map(Value::from),
        1 => (0..3000_usize).prop_map(|length| "\"ü".repeat(length).into()),
        1 => (0..300).prop_map(|width| (0..width).map(|n| (format!("k{n}"), n)).collect()),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => collection::btree_map(key(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn stored(spec: &Value, keep_values: bool) -> Snapshot {
    json!(whole(spec).bounded("uid", keep_values)).to_string().parse().and_then(serde_json::from_value).unwrap()
}

fn whole(spec: &Value) -> Snapshot {
    Snapshot::whole(json!({"spec": spec}), "uid", false)
}

fn at<'a>(value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, name| match value {
        Value::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
        value => value.get_mut(name),
    })
}

fn decode(object: &Value) -> Object {
    Object::decode(&Kind::new("v1", "Thing"), &object.to_string(), true).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stored_essence_fits_its_budget_and_equals_the_whole(spec in values(), keep_values: bool) {
        let snapshot = stored(&spec, keep_values);
        prop_assert!(json_len(&snapshot) <= BUDGET);
        prop_assert_eq!(snapshot.diff(&whole(&spec), "uid"), []);
    }

    #[test]
    fn a_diff_tells_only_the_truth_and_leaves_no_difference_out(old in values(), new in values(), keep_values: bool) {
        let changes = stored(&old, keep_values).diff(&whole(&new), "uid");
        prop_assert_eq!(changes.is_empty(), old == new);
        let mut sides = [old, new].map(|spec| json!({"spec": spec}));
        for change in &changes {
            let [old, new] = sides.each_mut().map(|side| at(side, change.path.segments()).map(Value::take));
            prop_assert_ne!(&old, &new);
            for (told, real) in [(&change.old, old), (&change.new, new)] {
                let real = real.map_or(FieldValue::Absent, FieldValue::Known);
                prop_assert!(*told == real || (*told == FieldValue::Unknown && real != FieldValue::Absent));
            }
        }
        // With what was reported blanked out, the same values are left.
        fn leaves(value: &Value, path: Path) -> Vec<(Path, &Value)> {
            match value {
                Value::Null => Vec::new(),
                Value::Object(fields) => fields.iter().flat_map(|(name, inner)| leaves(inner, path.join(name))).collect(),
                Value::Array(items) => items.iter().zip(0..).flat_map(|(inner, n)| leaves(inner, path.join(&n.to_string()))).collect(),
                leaf => vec![(path, leaf)],
            }
        }
        prop_assert_eq!(leaves(&sides[0], Path::default()), leaves(&sides[1], Path::default()));
    }

    #[test]
    fn an_essence_follows_the_content_and_no_bookkeeping(spec in values(), other in values(), noise in ".{0,20}") {
        let mut handler = Handler::new("h", HandlerType::Update);
        handler.include_annotations = vec!["*".to_owned()];
        let essence = |object: Value| Scope::of(&handler).unwrap().essence(&decode(&object)).unwrap();
        let annotations = json!({
            format!("state.wopf.dev/{noise}"): noise,
            format!("kopf.zalando.org/{noise}"): noise,
            "kubectl.kubernetes.io/last-applied-configuration": other.to_string(),
        });
        let managers = json!([{"manager": noise, "fieldsV1": other}]);
        let metadata = json!({"annotations": annotations, "finalizers": [noise], "resourceVersion": noise, "managedFields": managers});
        let plain = essence(json!({"spec": spec}));
        prop_assert_eq!(&plain, &essence(json!({"spec": spec, "status": other, "metadata": metadata})));
        prop_assert_eq!(plain == essence(json!({"spec": other})), spec == other);
    }

    /// Each round begins a change, stores a value, and finishes the change, each in a write of its own.
    #[test]
    fn state_reads_back_within_its_bound_and_then_asks_for_nothing(rounds in collection::vec((values(), values()), 1..3)) {
        let handlers = ["create", "update"].map(|id| json!({"id": id, "type": id, "kinds": [Kind::new("v1", "Thing")]}));
        let manifest = json!({"format": 1, "name": "p", "version": "", "handlers": handlers}).to_string();
        let plan = Plan::new("p", Plan::read_manifest(&manifest).unwrap(), "", "").unwrap();
        let (kind, mut object) = (plan.for_kind(Some(&Kind::new("v1", "Thing")), false), json!({"metadata": {"uid": "u"}}));
        let read = |object: &Value| State::read(&kind.annotation, &decode(object)).unwrap();
        let progress = |object: &Value| ChangeStatus::of(&plan, &kind, &read(object), &decode(object), false, Now::default()).unwrap();
        for (spec, value) in rounds {
            object["spec"] = spec;
            let ChangeStatus::Open(open) = progress(&object) else { continue };
            let mut expected = read(&object).store;
            for (step, edit) in [open.edit(false), Edit::store("key".to_owned(), Some(value.clone())), open.edit(true)].iter().enumerate() {
                match patch(&plan, &kind.annotation, &decode(&object), [edit]) {
                    Ok(written) => {
                        written.iter().for_each(|written| json_patch::merge(&mut object, written));
                        expected.extend((step == 1).then(|| ("key".to_owned(), value.clone())));
                        prop_assert_eq!(patch(&plan, &kind.annotation, &decode(&object), [edit]), Ok(None));
                    }
                    Err(_) => prop_assert!(step == 1 && json_len(&value) > STORE_QUOTA - 16),
                }
                prop_assert!(decode(&object).meta.annotations[&kind.annotation].len() <= MAX_BYTES);
                prop_assert_eq!(&read(&object).store, &expected);
            }
            prop_assert!(matches!(progress(&object), ChangeStatus::Settled));
        }
    }
}
