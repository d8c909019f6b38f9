//! What the Vaults' files and specs say, and which objects that asks for. It is worked out without Operule.

use std::collections::BTreeSet;

use super::Name;
use crate::*;

pub const VAULT_FILE: &str = "rules/vault.yaml";
pub const VALUES_FILE: &str = "values.yaml";
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const VERSIONS: [&str; 3] = ["one", "two", "three"];
/// No object's name may have this in it.
pub const INVALID_VERSION: &str = "NOT_VALID";
const SHARDS: [&str; 2] = ["a", "b"];
/// Their ids and names go round, so that a long run does not fill the cluster.
const ARCHIVES: usize = 3;

/// It ends with the generator, so a file that is cut short has none.
const RULE: &str = r#"apiVersion: operule.dev/v1
kind: Rule
metadata: {name: vault}
parent:
  apiVersion: test.example/v1
  kind: Vault
  schema:
    spec: {data: boolean, scratch: boolean, version: string, SWITCHES}
    status: {generation: integer, edition: string, tier: string}
params: {tier: {default: dev}}
status: {generation: "{{ meta.generation }}", edition: EDITION, tier: "{{ params.tier }}"}
children:
  data:
    CLAIM
    name: "{{ meta.name }}-data"
    when: spec.data and spec.LAST_SWITCH
  copy:
    CLAIM
    name: "{{ meta.name }}-copy"
    namespace: "{{ meta.namespace }}-far"
  scratch:
    CLAIM
    name: "{{ meta.name }}-scratch"
    when: spec.scratch
    adopt: "true"
    keep: SCRATCH_KEEP
  ARCHIVE:
    CLAIM
    name: "{{ meta.name }}-ARCHIVE"
    adopt: "true"
    keep: always
  NOTE: {apiVersion: v1, kind: ConfigMap, name: "{{ meta.name }}-note", inline: "{}"}
  db: {apiVersion: v1, kind: ConfigMap, name: "{{ meta.name }}-{{ params.tier }}-db", inline: "{}"}
  shards:
    CLAIM
    each: "['a', 'b']"
    name: "{{ meta.name }}-shard-{{ item }}-{{ spec.version }}"
  PASSWORD:
    apiVersion: v1
    kind: Secret
    name: "{{ meta.name }}-password"
    namespace: "{{ meta.namespace }}-far"
    inline: "stringData: {user: admin}"
    generate: [{hook: password, key: password}]
"#;
const CLAIM_FIELDS: &str = r#"apiVersion: v1
    kind: PersistentVolumeClaim
    inline: "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}""#;

#[derive(Debug, Clone)]
pub struct Spec {
    pub data: bool,
    pub scratch: bool,
    pub version: &'static str,
}

impl Spec {
    pub fn to_json(&self) -> Value {
        json!({"data": self.data, "scratch": self.scratch, "version": self.version})
    }
}

pub struct Model {
    /// Rises with each edit of the rule.
    pub edition: usize,
    /// The number of fields whose default is true. `when` reads the last.
    pub switches: usize,
    pub tier: usize,
    /// The `keep` of the claim `scratch`.
    pub scratch_keep: &'static str,
    /// Each new archive hands the id of the one before it to a ConfigMap.
    pub archive: usize,
    pub password_id: &'static str,
    /// Of `v0`, `v1` and so on.
    pub specs: Vec<Spec>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            edition: 0,
            switches: 1,
            tier: 0,
            scratch_keep: "unwanted",
            archive: 1,
            password_id: "password",
            specs: vec![
                Spec {
                    data: true,
                    scratch: true,
                    version: VERSIONS[0]
                };
                3
            ],
        }
    }
}

pub fn parent_name(position: usize) -> String {
    format!("v{position}")
}

fn archive_id(number: usize) -> String {
    format!("archive{}", number % ARCHIVES)
}

impl Model {
    pub fn switch_names(&self) -> Vec<String> {
        (0..self.switches).map(|number| format!("switch{number}")).collect()
    }

    pub fn rule(&self) -> String {
        let switches = self.switch_names();
        let fields: Vec<String> = switches
            .iter()
            .map(|name| format!("{name}: 'boolean | default=true'"))
            .collect();
        RULE.replace("CLAIM", CLAIM_FIELDS)
            .replace("SWITCHES", &fields.join(", "))
            .replace("LAST_SWITCH", switches.last().unwrap())
            .replace("EDITION", &format!("e{}", self.edition))
            .replace("SCRATCH_KEEP", self.scratch_keep)
            .replace("ARCHIVE", &archive_id(self.archive))
            .replace("NOTE", &archive_id(self.archive - 1))
            .replace("PASSWORD", self.password_id)
    }

    pub fn values(&self) -> String {
        format!("vault: {{tier: prod{}}}\n", self.tier)
    }

    /// The status of a parent that the operator has served with the present files.
    pub fn status(&self, parent: &Value) -> Value {
        json!({
            "generation": parent["metadata"]["generation"],
            "edition": format!("e{}", self.edition),
            "tier": format!("prod{}", self.tier),
        })
    }

    pub fn wanted(&self) -> BTreeSet<Name> {
        let mut wanted = BTreeSet::new();
        for (position, spec) in self.specs.iter().enumerate() {
            let mut want = |kind: &str, suffix: &str| {
                wanted.insert((kind.to_owned(), format!("{}-{suffix}", parent_name(position))));
            };
            want(CLAIM, "copy");
            want(CLAIM, &archive_id(self.archive));
            want("ConfigMap", "note");
            want("ConfigMap", &format!("prod{}-db", self.tier));
            want("Secret", "password");
            if spec.data {
                want(CLAIM, "data");
            }
            if spec.scratch {
                want(CLAIM, "scratch");
            }
            if spec.version != INVALID_VERSION {
                for shard in SHARDS {
                    want(CLAIM, &format!("shard-{shard}-{}", spec.version));
                }
            }
        }
        wanted
    }

    /// Whether it stays for as long as its parent does, wanted or not.
    pub fn is_kept(&self, object: &Name) -> bool {
        self.outlives_parent(object) || object.1.ends_with("-scratch")
    }

    pub fn outlives_parent(&self, (_, name): &Name) -> bool {
        name.contains("-archive") || (name.ends_with("-scratch") && self.scratch_keep == "always")
    }

    /// Whether it is a shard whose successor cannot be made.
    pub fn has_no_successor(&self, (_, name): &Name) -> bool {
        self.specs.iter().enumerate().any(|(position, spec)| {
            spec.version == INVALID_VERSION && name.starts_with(&format!("{}-shard-", parent_name(position)))
        })
    }
}
