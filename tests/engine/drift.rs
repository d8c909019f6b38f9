//! Whose fields are whose: after a restore, beside a predecessor, and where the server's own records mislead.

use crate::{support::*, *};

const POLICIES: [&str; 3] = ["apply", "never", "recreate"];
const SEEN: &str = r#"status: {seen: "{{ meta.generation }}"}"#;

/// Edits the Widget `w`, and waits until a pass has seen that. The rule must have [`SEEN`].
#[track_caller]
fn edit(t: &Test, spec: impl Doc) {
    let edited = t.patch("Widget", "w", json!({"spec": spec.value()}));
    t.wait_match(
        "Widget",
        "w",
        json!({"status": {"seen": edited["metadata"]["generation"]}}),
    );
}

fn pod_spec(fields: &str) -> Value {
    json!({"spec": {"template": {"spec": yaml(fields)}}})
}

/// The ways in which an object comes to have no record of who set what.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    /// Created again from a backup, by one manager.
    Restored,
    /// The same, from a backup that was made before there was a rule.
    RestoredUnmarked,
    /// Created again, with no managers.
    RestoredUntracked,
    /// The same object, with its `managedFields` cleared.
    Cleared,
}

impl Loss {
    fn inflict(self, t: &Test, kind: &str, name: &str) -> Value {
        if self != Loss::Cleared {
            let mut saved = t.get(kind, name);
            let old = saved["metadata"].take();
            saved["metadata"] = json!({"name": name, "labels": old["labels"], "annotations": old["annotations"]});
            if self == Loss::RestoredUnmarked {
                for map in ["labels", "annotations"] {
                    saved["metadata"][map]
                        .as_object_mut()
                        .unwrap()
                        .retain(|key, _| !key.starts_with("operule.dev/"));
                }
            }
            t.patch(kind, name, "metadata: {finalizers: null}");
            t.delete(kind, name);
            t.wait_gone(kind, name);
            t.create_as("backup-tool", saved);
        }
        if matches!(self, Loss::RestoredUntracked | Loss::Cleared) {
            t.patch(kind, name, "metadata: {managedFields: [{}]}");
        }
        t.get(kind, name)
    }
}

const ESTATE: &str = r#"
children:
  claim:
    apiVersion: v1
    kind: PersistentVolumeClaim
    adopt: "true"
    update: POLICY
    inline: "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
  service:
    apiVersion: v1
    kind: Service
    adopt: "true"
    update: POLICY
    inline: "spec: {type: NodePort, ports: [{port: 80}]}"
  secret: {apiVersion: v1, kind: Secret, adopt: "true", update: SECRET_POLICY, generate: [{hook: password}]}
  scaled:
    apiVersion: apps/v1
    kind: Deployment
    name: scaled
    adopt: "true"
    update: POLICY
    createOnly: [$.spec.replicas]
    inline: |
      spec:
        replicas: 2
        selector: {matchLabels: {app: a}}
        template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
  web:
    apiVersion: apps/v1
    kind: Deployment
    adopt: "true"
    update: POLICY
    inline: |
      metadata: {labels: {tier: {{ spec.tier | optional }} }}
      spec:
        selector: {matchLabels: {app: a}}
        template:
          metadata: {labels: {app: a}}
          spec: {containers: [{name: c, image: a, env: {{ spec.env | optional }}, livenessProbe: {{ spec.probe | optional }} }]}
"#;

const ESTATE_OBJECTS: [(&str, &str); 5] = [
    ("PersistentVolumeClaim", "w"),
    ("Service", "w"),
    ("Secret", "w"),
    ("Deployment", "scaled"),
    ("Deployment", "w"),
];

fn others_fields_stay(loss: Loss) {
    for update in POLICIES {
        let policy = if update == "never" {
            "never\n    inPlace: [$.metadata.labels.tier]"
        } else {
            update
        };
        // No rule may recreate generated values.
        let secret_policy = if update == "recreate" { "apply" } else { update };
        let rule = ESTATE.replace("SECRET_POLICY", secret_policy).replace("POLICY", policy) + SEEN;
        let (t, _dir, mut operator) = start(&rule);
        t.create(widget(
            "w",
            "{tier: a, env: [{name: A, value: a}, {name: B, value: b}], probe: {httpGet: {port: 80}}}",
        ));
        t.wait_match("Widget", "w", "status: {seen: 1}");
        operator.kill();
        let bound = "{metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v}}";
        t.patch("PersistentVolumeClaim", "w", bound);
        for name in ["scaled", "w"] {
            t.patch(
                "Deployment",
                name,
                "{metadata: {annotations: {note: theirs}}, spec: {replicas: 5}}",
            );
        }
        let before = ESTATE_OBJECTS.map(|(kind, name)| loss.inflict(&t, kind, name));

        operator.restart();
        let owned = json!({"metadata": {"ownerReferences": [{"kind": "Widget"}]}});
        for (kind, name) in ESTATE_OBJECTS {
            t.wait_match(kind, name, &owned);
        }
        let settled = t.settle();
        operator.restart();
        t.assert_silent_since(settled);
        for old in &before {
            let new = t.get(old["kind"].as_str().unwrap(), name(old));
            for part in [
                "/metadata/uid",
                "/metadata/annotations/note",
                "/metadata/annotations/pv.kubernetes.io~1bind-completed",
                "/spec",
                "/data",
            ] {
                assert_eq!(
                    new.pointer(part),
                    old.pointer(part),
                    "{part} of {} under {update}",
                    old["kind"]
                );
            }
        }
        assert_no_delete(&t);

        t.patch("Deployment", "w", "metadata: {labels: {tier: edited}}");
        t.wait_match("Deployment", "w", "metadata: {labels: {tier: a}}");
        edit(&t, "tier: null");
        let kept = json!({"uid": uid(&before[4]), "labels": {"tier": null}, "annotations": {"note": "theirs"}});
        assert_match(
            &t.get("Deployment", "w"),
            json!({"metadata": kept, "spec": {"replicas": 5}}),
        );
        if update != "never" {
            edit(&t, "{env: [{name: B, value: b}], probe: null}");
            let web = t.wait_match(
                "Deployment",
                "w",
                pod_spec("containers: [{env: [{name: B}], livenessProbe: null}]"),
            );
            assert_eq!(uid(&web) == uid(&before[4]), update == "apply");
        }
    }
}

#[test]
fn a_restored_child_keeps_the_fields_of_others() {
    others_fields_stay(Loss::Restored);
}

#[test]
fn a_restored_object_that_is_adopted_keeps_the_fields_of_others() {
    others_fields_stay(Loss::RestoredUnmarked);
}

#[test]
fn a_restored_child_with_no_managers_keeps_the_fields_of_others() {
    others_fields_stay(Loss::RestoredUntracked);
}

#[test]
fn a_child_whose_managers_were_cleared_keeps_the_fields_of_others() {
    others_fields_stay(Loss::Cleared);
}

#[test]
fn a_restored_pod_is_replaced_for_a_dropped_field_and_not_before() {
    let rule = r#"
children:
  pod:
    apiVersion: v1
    kind: Pod
    adopt: "true"
    update: recreate
    inline: "spec: {containers: [{name: c, image: a, workingDir: {{ spec.dir | optional }} }]}"
"#;
    for loss in [
        Loss::Restored,
        Loss::RestoredUnmarked,
        Loss::RestoredUntracked,
        Loss::Cleared,
    ] {
        let (t, _dir, mut operator) = start(&format!("{rule}{SEEN}"));
        t.create(widget("w", "dir: /a"));
        t.wait("Pod", "w");
        operator.kill();
        t.json_patch(
            "Pod",
            "w",
            "[{op: add, path: /spec/tolerations/-, value: {key: theirs, operator: Exists}}]",
        );
        let pod = loss.inflict(&t, "Pod", "w");
        operator.restart();
        edit(&t, "unrelated: 1");
        assert_match(
            &t.get("Pod", "w"),
            json!({"metadata": {"uid": uid(&pod)}, "spec": pod["spec"]}),
        );
        edit(&t, "dir: null");
        assert_match(&t.wait_replaced(&pod), "spec: {containers: [{workingDir: null}]}");
    }
}

#[test]
fn replicas_stay_when_they_leave_the_render() {
    let rule = r#"
let:
  workload:
    replicas: "{{ spec.replicas | optional }}"
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: "{{ spec.image }}"}]}}
children:
  web: {apiVersion: apps/v1, kind: Deployment, inline: "spec: {{ workload }}"}
  set: {apiVersion: apps/v1, kind: StatefulSet, inline: "spec: {{ workload }}"}
  copies: {apiVersion: apps/v1, kind: ReplicaSet, inline: "spec: {{ workload }}"}
  custom: {apiVersion: test.example/v1, kind: Herd, inline: "spec: {{ workload }}"}
"#;
    let mut herd = crd("Herd", true);
    herd["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    PLANE.install_crd(herd);
    let (t, _dir, _operator) = start(&format!("{rule}{SEEN}"));
    let kinds = ["Deployment", "StatefulSet", "ReplicaSet", "Herd"];
    t.create(widget("w", "{replicas: 12, image: a}"));
    t.wait_match("Widget", "w", "status: {seen: 1}");
    for change in ["replicas: null", "image: b"] {
        edit(&t, change);
        for kind in kinds {
            assert_match(&t.get(kind, "w"), "spec: {replicas: 12}");
        }
    }
    for kind in kinds {
        let path = format!("{}/scale?fieldManager=autoscaler", t.path(kind, "w"));
        PLANE
            .request(
                "PATCH",
                &path,
                Some(("application/merge-patch+json", &yaml("spec: {replicas: 7}"))),
            )
            .unwrap();
    }
    edit(&t, "image: c");
    for kind in kinds {
        assert_match(
            &t.get(kind, "w"),
            "spec: {replicas: 7, template: {spec: {containers: [{image: c}]}}}",
        );
    }
}

fn secret_rule(policy: &str) -> String {
    let body = "stringData: {password: {{ spec.password }}, user: {{ spec.user }} }";
    format!(
        r#"children: {{a: {{apiVersion: v1, kind: Secret, {policy}, inline: "{body}"}}}}{}{SEEN}"#,
        '\n'
    )
}

#[test]
fn create_only_and_in_place_reach_into_string_data() {
    let (t, _dir, _operator) = start(&secret_rule("createOnly: [$.stringData.password]"));
    t.create(widget("w", "{password: a, user: a}"));
    t.wait("Secret", "w");
    edit(&t, "{password: b, user: b}");
    assert_match(&t.get("Secret", "w"), "data: {password: YQ==, user: Yg==}");
    t.patch("Secret", "w", "stringData: {password: z}");
    edit(&t, "user: c");
    assert_match(&t.get("Secret", "w"), "data: {password: eg==, user: Yw==}");

    let (t, _dir, _operator) = start(&secret_rule("update: never, inPlace: [$.stringData.user]"));
    t.create(widget("w", "{password: a, user: a}"));
    t.wait("Secret", "w");
    edit(&t, "{password: b, user: b}");
    assert_match(&t.get("Secret", "w"), "data: {password: YQ==, user: Yg==}");
}

/// Release 0.1 hashed a rule with such a path as one without it.
#[test]
fn a_path_into_string_data_that_begins_to_match_recreates_nothing() {
    let (t, dir, mut operator) = start(&secret_rule("update: recreate"));
    t.create(widget("w", "{password: a, user: a}"));
    t.wait("Secret", "w");
    operator.kill();
    let secret = t.patch("Secret", "w", "stringData: {password: z, user: z}");
    dir.edit(
        RULE_FILE,
        "update: recreate",
        "update: recreate, createOnly: [$.stringData.password]",
    );
    operator.restart();
    edit(&t, "unrelated: 1");
    edit(&t, "password: b");
    assert_match(
        &t.get("Secret", "w"),
        json!({"metadata": {"uid": uid(&secret)}, "data": secret["data"]}),
    );
}

#[test]
fn a_service_account_changes_and_goes_under_either_name_wherever_there_is_a_pod_spec() {
    let rule = r#"
let:
  pod: {FIELD: "{{ spec.account | optional }}", containers: [{name: c, image: a}]}
  pods: {metadata: {labels: {app: a}}, spec: "{{ pod }}"}
  workload: {selector: {matchLabels: {app: a}}, template: "{{ pods }}"}
  job: {template: {spec: "{{ merge(pod, {'restartPolicy': 'Never'}) }}"}}
children:
  a: {apiVersion: apps/v1, kind: Deployment, inline: "spec: {{ workload }}"}
  b: {apiVersion: apps/v1, kind: StatefulSet, inline: "spec: {{ workload }}"}
  c: {apiVersion: apps/v1, kind: DaemonSet, inline: "spec: {{ workload }}"}
  d: {apiVersion: apps/v1, kind: ReplicaSet, inline: "spec: {{ workload }}"}
  e: {apiVersion: v1, kind: ReplicationController, inline: "spec: {template: {{ pods }} }"}
  f: {apiVersion: v1, kind: PodTemplate, inline: "template: {{ pods }}"}
  g: {apiVersion: batch/v1, kind: CronJob, inline: "spec: {schedule: '@daily', jobTemplate: {spec: {{ job }} }}"}
  h: {apiVersion: batch/v1, kind: Job, update: recreate, inline: "spec: {{ job }}"}
  i: {apiVersion: v1, kind: Pod, update: recreate, inline: "spec: {{ pod }}"}
"#;
    let in_template = [
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "ReplicaSet",
        "ReplicationController",
        "Job",
    ];
    let mut places = in_template.map(|kind| (kind, "/spec/template/spec")).to_vec();
    places.extend([
        ("PodTemplate", "/template/spec"),
        ("CronJob", "/spec/jobTemplate/spec/template/spec"),
        ("Pod", "/spec"),
    ]);
    for field in ["serviceAccountName", "serviceAccount"] {
        let (t, _dir, _operator) = start(&rule.replace("FIELD", field));
        t.create(widget("w", "{}"));
        for account in [json!("admin"), json!("other"), Value::Null, json!("admin"), Value::Null] {
            t.patch("Widget", "w", json!({"spec": {"account": account}}));
            for (kind, pointer) in &places {
                t.wait_until(kind, "w", |object| {
                    object.pointer(pointer).unwrap()["serviceAccountName"] == account
                });
            }
        }
        t.assert_silent_since(t.settle());
    }
}

#[test]
fn an_atomic_value_that_is_rendered_empty_is_set_back() {
    let (t, _dir, _operator) = start(
        r#"
children:
  fence:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    inline: "spec: {podSelector: {}, policyTypes: [Ingress], ingress: []}"
  budget: {apiVersion: policy/v1, kind: PodDisruptionBudget, inline: "spec: {selector: {}, maxUnavailable: 1}"}
  service: {apiVersion: v1, kind: Service, inline: "{metadata: {labels: {}}, spec: {selector: {}, ports: [{port: 80}]}}"}"#,
    );
    t.create(widget("w", "{}"));
    for (kind, change) in [
        ("NetworkPolicy", "spec: {podSelector: {matchLabels: {app: few}}}"),
        ("NetworkPolicy", "spec: {ingress: [{}]}"),
        ("PodDisruptionBudget", "spec: {selector: {matchLabels: {app: few}}}"),
        ("Service", "spec: {selector: {app: few}}"),
    ] {
        let rendered = t.wait(kind, "w");
        assert_ne!(t.patch(kind, "w", change)["spec"], rendered["spec"]);
        t.wait_until(kind, "w", |object| object["spec"] == rendered["spec"]);
    }
    t.assert_silent_since(t.settle());
}

#[test]
fn what_a_predecessor_added_between_two_takeovers_can_be_dropped() {
    let rule = r#"children: {a: {apiVersion: v1, kind: Service, inline: "spec: {ports: {{ spec.ports }} }"}}"#;
    let web = json!({"name": "web", "port": 80});
    let both = json!([web, {"name": "admin", "port": 81}]);
    for verb in ["update", "apply"] {
        let t = PLANE.test();
        let dir = directory(&format!("{rule}\n{SEEN}"));
        let parent = t.create(widget("w", json!({"ports": [web]})));
        let owner = json!({
            "apiVersion": "test.example/v1", "kind": "Widget", "name": "w", "uid": uid(&parent),
            "controller": true, "blockOwnerDeletion": true,
        });
        let mut service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [web]}});
        service["metadata"] = json!({"name": "w", "ownerReferences": [owner]});
        t.create(&service);
        let mut operator = t.run_dir(&dir, &[]);
        t.wait_match("Widget", "w", "status: {seen: 1}");
        operator.kill();

        service["spec"]["ports"] = both.clone();
        match verb {
            "apply" => t.apply(&service),
            _ => t.patch("Service", "w", json!({"spec": service["spec"]})),
        };
        t.patch("Widget", "w", json!({"spec": {"ports": both}}));
        operator.restart();
        t.wait_match("Widget", "w", "status: {seen: 2}");
        edit(&t, json!({"ports": [web]}));
        assert_match(&t.get("Service", "w"), json!({"spec": {"ports": [web]}}));
    }
}

#[test]
fn a_key_that_is_applied_through_string_data_is_set_back() {
    let (t, _dir, _operator) = start(&secret_rule("update: apply"));
    t.create(widget("w", "{password: a, user: a}"));
    t.wait("Secret", "w");
    for _ in 0..2 {
        t.apply("{apiVersion: v1, kind: Secret, metadata: {name: w}, stringData: {password: z, theirs: z}}");
        t.wait_match("Secret", "w", "data: {password: YQ==, theirs: eg==}");
    }
    t.assert_silent_since(t.settle());
}

#[test]
fn two_rules_with_a_condition_each_fall_silent_without_a_status_subresource() {
    PLANE.install_crd(crd("Plain", false));
    let t = PLANE.test();
    let on_plain = |name: &str, body: &str| rule(name, body).replace("Widget", "Plain");
    let first = on_plain(
        "a",
        "status: {observedGeneration: '{{ meta.generation }}'}\nconditions: {A: [{status: true}]}",
    );
    let second = on_plain("b", "conditions: {B: [{status: true}]}");
    let dir = RulesDir::new(&[("rules/a.yaml", &first), ("rules/b.yaml", &second)]);
    let _operator = t.run_dir(&dir, &["--rule", "a", "--rule", "b"]);
    t.create(widget("w", "{}").to_string().replace("Widget", "Plain"));
    for size in 1..3 {
        t.patch("Plain", "w", json!({"spec": {"size": size}}));
        t.wait_until("Plain", "w", |parent| {
            let observers = [&parent["status"], condition(parent, "A"), condition(parent, "B")];
            observers
                .iter()
                .all(|observer| observer["observedGeneration"] == parent["metadata"]["generation"])
        });
        t.assert_silent_since(t.settle());
    }
    assert!(t.get("Plain", "w")["metadata"]["generation"].as_i64() < Some(15));
}

#[test]
fn no_write_erases_the_managers_of_a_parent_while_its_conversion_webhook_is_down() {
    // A kind that cannot be converted would hold up the shared garbage collector.
    let mut versioned = crd("Widget", true);
    let mut old_version = versioned["spec"]["versions"][0].clone();
    old_version["name"] = "v1alpha1".into();
    old_version["storage"] = false.into();
    versioned["spec"]["versions"].as_array_mut().unwrap().push(old_version);
    let t = Plane::start(std::slice::from_ref(&versioned), &[]).test();
    let mut parent = widget("w", "size: 1");
    parent["apiVersion"] = "test.example/v1alpha1".into();
    t.apply_as("user", parent);

    // The webhook hangs up on every call.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().count());
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}});
    let convert_by = |conversion: Value| {
        t.patch(
            "CustomResourceDefinition",
            "widgets.test.example",
            json!({"spec": {"conversion": conversion}}),
        );
    };
    convert_by(json!({"strategy": "Webhook", "webhook": webhook}));
    let old_path = t.path("Widget", "w").replace("/v1/", "/v1alpha1/");
    t.eventually("conversion fails", || t.plane.request("GET", &old_path, None).is_err());

    let dir = directory(SEEN);
    let operator = t.run_dir(&dir, &[]);
    t.eventually("the status is written or held back", || {
        operator.log().contains("conversion webhook") || t.get("Widget", "w")["status"].is_object()
    });
    assert_match(&t.get("Widget", "w"), "metadata: {managedFields: [{manager: user}]}");
    convert_by(json!({"strategy": "None", "webhook": null}));
    let written = t.wait_match("Widget", "w", "status: {seen: 1}");
    assert_match(
        &written,
        "metadata: {managedFields: [{manager: user}, {manager: operule/r}]}",
    );
}

#[cfg(target_os = "linux")]
fn processor_seconds(operator: &Operator) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", operator.id())).unwrap();
    let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// `--nocapture` shows the figures.
#[cfg(target_os = "linux")]
#[test]
fn a_parent_with_15_000_variables_costs_ten_times_one_with_1_500() {
    let rule = r#"
children:
  pods:
    apiVersion: v1
    kind: PodTemplate
    inline: "template: {spec: {containers: [{name: c, image: a, env: {{ spec.env }} }]}}"
"#;
    let cost = |count: usize| {
        let (t, _dir, operator) = start(&format!("{rule}{SEEN}"));
        let idle = processor_seconds(&operator);
        let env: Value = (0..count)
            .map(|number| json!({"name": format!("E{number}"), "value": "1"}))
            .collect();
        t.create(widget("w", json!({"env": env})));
        t.wait("PodTemplate", "w");
        // Each of these passes looks for drift in the whole list.
        for number in 0..3 {
            edit(&t, json!({"unrelated": number}));
        }
        let child = t.get("PodTemplate", "w");
        assert_eq!(child["template"]["spec"]["containers"][0]["env"], env);
        assert!(child["metadata"]["managedFields"].is_array());
        processor_seconds(&operator) - idle
    };
    let small = cost(1_500);
    let large = cost(15_000);
    println!("1,500 variables take {small:.2} s, and 15,000 take {large:.2} s");
    assert!(large < small.max(0.05) * 25.0, "{small} s, then {large} s");
}
