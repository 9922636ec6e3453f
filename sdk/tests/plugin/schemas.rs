use wopf::{kube::CustomResourceExt, prelude::*, serde_json::from_value};

#[wopf::resource(group = "example.com", version = "v1", kind = "Pool", validation = "self.metadata.name != 'x'")]
#[x_kube(validation = Rule::new("self.min <= self.max").message("min is above max").reason(Reason::FieldValueInvalid))]
struct PoolSpec {
    #[x_kube(validation = "self >= 0", validation = ("self < 10", "too many"))]
    min: i32,
    max: i32,
    #[x_kube(merge_strategy = ListMerge::Set)]
    zones: Vec<String>,
    #[x_kube(validation = "self == oldSelf")]
    disk: Option<Disk>,
    tier: Tier,
}

#[wopf::data]
#[x_kube(validation = "has(self.sizeGb)")]
struct Disk {
    #[x_kube(validation = "self > 0")]
    size_gb: Option<i32>,
}

#[wopf::data]
#[x_kube(validation = "oldSelf != 'Gold' || self == 'Gold'")]
enum Tier {
    Gold,
    Silver,
}

/// A second resource with root rules in the same module.
#[wopf::resource(group = "example.com", version = "v1", kind = "Lane")]
#[kube(validation = Rule::new("self.metadata.name == 'only'"))]
struct LaneSpec {}

fn schema_of<K: CustomResourceExt>() -> Value {
    json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
}

fn rules(schema: &Value) -> Vec<&Value> {
    schema["x-kubernetes-validations"].as_array().into_iter().flatten().map(|rule| &rule["rule"]).collect()
}

#[test]
fn cel_rules_reach_the_crd() {
    let root = schema_of::<Pool>();
    let spec = &root["properties"]["spec"];
    let fields = &spec["properties"];
    assert_eq!(rules(&root), ["self.metadata.name != 'x'"]);
    assert_eq!(
        spec["x-kubernetes-validations"],
        json!([{"rule": "self.min <= self.max", "message": "min is above max", "reason": "FieldValueInvalid"}])
    );
    assert_eq!(rules(&fields["min"]), ["self >= 0", "self < 10"]);
    assert_eq!(rules(&fields["disk"]), ["has(self.sizeGb)", "self == oldSelf"]);
    assert_eq!(rules(&fields["disk"]["properties"]["sizeGb"]), ["self > 0"]);
    assert_eq!(rules(&fields["tier"]), ["oldSelf != 'Gold' || self == 'Gold'"]);
    assert_eq!(fields["zones"]["x-kubernetes-list-type"], "set");
    assert_eq!(rules(&schema_of::<Lane>()), ["self.metadata.name == 'only'"]);
}

#[test]
fn conditions_have_kubernetes_schema_and_may_be_absent() {
    let status = &schema_of::<crate::Site>()["properties"]["status"];
    let conditions = &status["properties"]["conditions"];
    assert!(status["required"].is_null() && conditions["default"].is_null());
    assert_eq!(conditions["x-kubernetes-list-map-keys"], json!(["type"]));
    assert_eq!(conditions["items"]["properties"]["status"]["enum"], json!(["True", "False", "Unknown"]));
    for absent in [json!({}), json!({"conditions": null})] {
        assert!(from_value::<crate::Status>(absent).unwrap().conditions.is_empty());
    }
}
