//! The health checks in the GitOps guide, run as Argo CD and Flux run them.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    gitops::{SHOPS, shop, shops},
    pods::{list, text},
};
use crate::support::{Output, blocks, yaml};

/// What the YAML blocks of the guide have at `pointer`.
fn guide_values(pointer: &str) -> Vec<Value> {
    let documents = blocks("docs/gitops.md", "yaml").into_iter().map(|block| yaml(&block));
    documents
        .filter_map(|document| document.pointer(pointer).cloned())
        .collect()
}

/// Flux makes each top-level field a variable, tries `failed` before `current`, and waits on after an error.
pub fn flux_health(object: &Value) -> &'static str {
    let lists = guide_values("/spec/healthCheckExprs");
    let mut checks = lists.iter().flat_map(list);
    let check = checks.find(|check| check["kind"] == object["kind"]).unwrap();
    let mut context = cel::Context::default();
    for (name, value) in object.as_object().unwrap() {
        context.add_variable(name, value).unwrap();
    }
    for (field, health) in [("failed", "Degraded"), ("current", "Healthy")] {
        match cel::Program::compile(text(&check[field])).unwrap().execute(&context) {
            Ok(cel::Value::Bool(true)) => return health,
            Ok(cel::Value::Bool(false)) => {}
            other => {
                assert!(object["status"].is_null(), "{other:?} for {object}");
                break;
            }
        }
    }
    "Progressing"
}

fn lua_literal(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| format!("[{}]={}", json!(key), lua_literal(value));
            table(fields.iter().map(field).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// Argo CD runs Lua 5.1 with the global `obj`, and without the string library.
fn argo_health(object: &Value) -> String {
    let (group, _) = text(&object["apiVersion"]).split_once('/').unwrap();
    let key = format!("resource.customizations.health.{group}_{}", text(&object["kind"]));
    let maps = guide_values("/data");
    let script = maps.iter().find_map(|data| data[&key].as_str()).unwrap();
    let program = format!(
        "obj = {}\nstring = nil\nlocal function check()\n{script}\nend\nio.write(check().status)",
        lua_literal(object)
    );
    Output::of(Command::new("lua").args(["-e", &program])).success().stdout
}

/// One parent as the operator leaves it at each turn of its life, with the health that Argo CD should show.
fn life_of_a_shop() -> Vec<(Value, &'static str)> {
    let t = SHOPS.test();
    let mut life = vec![(t.create(shop("a")), "Progressing")];
    let mut operator = t.run(&["--dir", &shops()]);
    let with_reason = |reason: &str| {
        t.wait_condition("Shop", "a", json!({"type": "Ready", "reason": reason}));
        t.get("Shop", "a")
    };
    life.push((with_reason("Progressing"), "Progressing"));
    t.patch_status(
        "Pod",
        "a",
        "{phase: Running, conditions: [{type: Ready, status: 'True'}]}",
    );
    life.push((with_reason("Ready"), "Healthy"));
    t.patch("Shop", "a", "metadata: {annotations: {operule.dev/paused: 'true'}}");
    life.push((with_reason("Paused"), "Suspended"));
    t.patch("Shop", "a", "metadata: {annotations: null}");
    t.patch_status(
        "Pod",
        "a",
        "{phase: Failed, conditions: [{type: Ready, status: 'False'}]}",
    );
    life.push((with_reason("Failed"), "Degraded"));
    operator.terminate();
    life.push((t.patch("Shop", "a", "spec: {currency: CHF}"), "Progressing"));
    life
}

fn bundle_parents() -> Vec<(Value, &'static str)> {
    let lemming = ("lemming.openconfig.net/v1alpha1", "Lemming");
    let virtual_dc = ("nyamber.cybozu.io/v1beta1", "VirtualDC");
    let mini_cluster = ("flux-framework.org/v1alpha2", "MiniCluster");
    let one = |kind, status, reason| json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
    let cases = [
        (lemming, Value::Null, "Progressing"),
        (lemming, json!({"phase": "Unknown"}), "Progressing"),
        (lemming, json!({"phase": "Running"}), "Healthy"),
        (lemming, json!({"phase": "Failed"}), "Degraded"),
        (virtual_dc, Value::Null, "Progressing"),
        (virtual_dc, one("PodJobCompleted", "False", "Running"), "Progressing"),
        (virtual_dc, one("PodJobCompleted", "True", "OK"), "Healthy"),
        (virtual_dc, one("PodJobCompleted", "False", "Failed"), "Degraded"),
        (mini_cluster, Value::Null, "Progressing"),
        (mini_cluster, one("Stalled", "False", "Resolved"), "Progressing"),
        (mini_cluster, one("JobMiniClusterReady", "True", "Ready"), "Healthy"),
        (mini_cluster, one("Stalled", "True", "InvalidSpec"), "Degraded"),
    ];
    let parent = |((version, kind), status, health)| {
        let parent = json!({"apiVersion": version, "kind": kind, "metadata": {"generation": 1}, "status": status});
        (parent, health)
    };
    cases.into_iter().map(parent).collect()
}

#[test]
fn the_cel_for_flux_follows_a_parent() {
    for (parent, health) in life_of_a_shop().into_iter().chain(bundle_parents()) {
        let expected = health.replace("Suspended", "Progressing");
        assert_eq!(flux_health(&parent), expected, "{parent}");
    }
}

#[test]
#[ignore = "needs lua; .ci/run runs it"]
fn the_lua_for_argo_follows_a_parent() {
    for (parent, health) in life_of_a_shop().into_iter().chain(bundle_parents()) {
        assert_eq!(argo_health(&parent), health, "{parent}");
    }
}
