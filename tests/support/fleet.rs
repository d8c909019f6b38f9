//! Widgets that become ready when the test says so, for rollouts.

use serde_json::{Value, json};

use super::{
    Doc, Output, RulesDir, Test, mismatch, name,
    widgets::{RULE_FILE, rule, widget},
};

/// A parent is ready at the edition `one`, at `good`, and at any that the label `ok` of its ConfigMap names.
const CHILDREN: &str = r#"conditions: {Ready: auto}
children:
  config:
    apiVersion: v1
    kind: ConfigMap
    inline: "data: {edition: {{ spec.pinned | default('EDITION') }}, size: {{ spec.size | default(1) | string }} }"
    ready: "not spec.sick | default(false) and live.data.edition in ['one', 'good', live.metadata.labels.ok | default('')]"
    failed: live.data.edition == 'bad'
"#;

/// `more` is further children, and then anything else.
pub fn fleet_rule(edition: &str, policy: &str, more: &str) -> String {
    let children = CHILDREN.replace("EDITION", edition);
    let policy = if policy.is_empty() {
        String::new()
    } else {
        format!("rollout: {policy}\n")
    };
    rule("r", &format!("{policy}{children}{more}"))
}

pub struct Fleet {
    pub t: Test,
    pub dir: RulesDir,
    pub policy: String,
}

impl Fleet {
    /// The first of `names` has the label `ring: canary`. No operator runs yet.
    pub fn new(t: Test, names: &[&str], policy: &str, more: &str) -> Fleet {
        for (at, name) in names.iter().enumerate() {
            let mut parent = widget(name, "{}");
            parent["metadata"]["labels"] = json!({"ring": if at == 0 { "canary" } else { "main" }});
            t.create(parent);
        }
        Fleet {
            t,
            dir: RulesDir::new(&[(RULE_FILE, &fleet_rule("one", policy, more))]),
            policy: policy.to_owned(),
        }
    }

    pub fn flags(&self) -> [&str; 4] {
        ["--dir", self.dir.path(), "--prune-delay", "0s"]
    }

    pub fn save(&self, edition: &str, more: &str) {
        self.dir.write(RULE_FILE, &fleet_rule(edition, &self.policy, more));
    }

    #[track_caller]
    pub fn wait_all_ready(&self) {
        for name in self.t.names("Widget") {
            self.t.wait_condition("Widget", &name, "{type: Ready, status: 'True'}");
        }
    }

    /// Of each parent's ConfigMap, by name.
    pub fn editions(&self) -> String {
        let mut configs = self.t.select("ConfigMap", "operule.dev/parent");
        configs.sort_by_key(|config| name(config).to_owned());
        let editions = configs.iter().filter_map(|config| config["data"]["edition"].as_str());
        Vec::from_iter(editions).join(" ")
    }

    #[track_caller]
    pub fn wait_editions(&self, wanted: &str) {
        self.t
            .eventually(&format!("the editions are {wanted}"), || self.editions() == wanted);
    }

    /// And they stay so.
    #[track_caller]
    pub fn rests_at(&self, wanted: &str) {
        self.wait_editions(wanted);
        self.t.settle();
        assert_eq!(self.editions(), wanted, "{}", self.t.logs());
    }

    pub fn make_ready(&self, name: &str) {
        let edition = &self.t.get("ConfigMap", name)["data"]["edition"];
        self.t
            .patch("ConfigMap", name, json!({"metadata": {"labels": {"ok": edition}}}));
    }

    pub fn rollout(&self, command: &str) -> Output {
        self.t.operule(&["rollout", command, "r", "-o", "json"])
    }

    #[track_caller]
    pub fn wait_status(&self, subset: impl Doc) -> Value {
        let subset = subset.value();
        let mut status = Value::Null;
        self.t.eventually(&format!("the rollout has {subset}"), || {
            status = serde_json::from_str(&self.rollout("status").stdout).unwrap_or_default();
            mismatch(&status, &subset).is_none()
        });
        status
    }

    pub fn stored(&self) -> Vec<Value> {
        self.t.select("Secret", "operule.dev/revision")
    }

    pub fn records(&self) -> Value {
        self.t.select("ConfigMap", "operule.dev/rollouts").remove(0)
    }
}
