//! What `render` and `check` say of things that only a cluster would otherwise show.

use crate::*;

/// Renders a Service `first`, a ConfigMap `second` with this body, and a last child that needs neither.
fn render(head: &str, body: &str, given: &str) -> Output {
    let dir = directory(&format!(
        "{head}\nchildren:
  first: {{apiVersion: v1, kind: Service, inline: 'spec: {{ports: [{{port: 80}}]}}'}}
  second:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      {body}
  last: {{apiVersion: v1, kind: Secret, inline: '{{}}'}}"
    ));
    dir.write("in.yaml", &format!("{}\n---\n{given}", widget("w", "{}")));
    dir.run(&["render", "-f", "in.yaml"])
}

#[test]
fn render_leaves_out_a_child_that_needs_a_cluster_and_prints_the_rest() {
    let input = "inputs: {a: {apiVersion: v1, kind: Secret, name: a}}";
    for (head, body) in [
        ("", "data: {a: {{ children.first.status.loadBalancer.ingress[0].ip }} }"),
        ("", "data: {a: {{ children.first.spec.clusterIP }}:80}"),
        (
            "",
            "data: {a: {{ children.first.spec.clusterIP | required('no address') }} }",
        ),
        (
            "",
            "{% set first = children.first %}data: {a: {{ first.spec.clusterIP }} }",
        ),
        (
            "let: {ip: '{{ children.first.spec.clusterIP }}'}",
            "data: {a: {{ ip }} }",
        ),
        ("", "data: {a: {{ status.phase }} }"),
        (input, "data: {a: {{ inputs.a.data.key | b64decode }} }"),
    ] {
        let output = render(head, body, "").success();
        assert_has(&output.stdout, &["kind: Service", "kind: Secret"]);
        assert!(!output.stdout.contains("ConfigMap"), "{body}");
        assert_has(&output.stderr, &["note: ", "`second` is not rendered: "]);
    }
    let status = render("status: {ip: '{{ children.first.spec.clusterIP }}'}", "{}", "").success();
    assert_has(&status.stdout, &["kind: ConfigMap"]);

    let live = "{apiVersion: v1, kind: Service, metadata: {name: w}, spec: {clusterIP: 192.0.2.1}}";
    let supplied = render("", "data: {a: {{ children.first.spec.clusterIP }} }", live);
    assert_has(&supplied.success().stdout, &["a: \"192.0.2.1\""]);
}

#[test]
fn render_still_fails_on_what_no_cluster_would_mend() {
    let input = "inputs: {a: {apiVersion: v1, kind: Secret, name: a}}";
    let given = "{apiVersion: v1, kind: Secret, metadata: {name: a}}";
    for (head, body) in [
        ("", "data: {a: {{ spec.absent }} }"),
        ("", "data: {a: {{ children.first.spec.clusterIp }} }"),
        ("", "data: {a: {{ children.first.metadata.name ~ spec.absent }} }"),
        (input, "data: {a: {{ inputs.a.data.key }} }"),
    ] {
        let output = render(head, body, given);
        assert_eq!((output.code, &*output.stdout), (1, ""), "{body}");
    }
}

/// The message and line of each warning about a rule with these children, and with one example.
fn warnings(children: &str) -> Vec<String> {
    let dir = directory(&format!("children:\n{children}"));
    dir.write(
        "examples/r/w.yaml",
        &widget("w", "env: [{name: A, value: b}]").to_string(),
    );
    let found = dir.run(&["check", "-o", "json"]).json();
    let shown = |warning: &Value| format!("{}: {}", warning["line"], warning["message"].as_str().unwrap());
    found["warnings"].as_array().unwrap().iter().map(shown).collect()
}

fn child(kind: &str, fields: &str, body: &str) -> String {
    let id = kind.rsplit(' ').next().unwrap();
    format!("  {id}: {{apiVersion: {kind}, {fields} inline: '{body}'}}\n")
}

#[test]
fn check_warns_of_a_repeated_list_key_exactly_where_the_api_server_refuses_it() {
    let t = PLANE.test();
    let pod = |fields: &str| format!("spec: {{containers: [{{name: a, image: a, {fields}}}]}}");
    for (kind, body) in [
        ("Pod", pod("env: [{name: A}, {name: A}]")),
        ("Pod", pod("env: [{name: A}, {name: B}], args: [a, a]")),
        (
            "Pod",
            pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: TCP}]"),
        ),
        (
            "Pod",
            pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]"),
        ),
        (
            "Pod",
            pod("volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /a}]"),
        ),
        (
            "Service",
            "spec: {ports: [{name: a, port: 80}, {name: b, port: 80}]}".to_owned(),
        ),
        ("ServiceAccount", "secrets: [{name: a}, {name: a}]".to_owned()),
        ("ServiceAccount", "imagePullSecrets: [{name: a}, {name: a}]".to_owned()),
        (
            "ConfigMap",
            "metadata: {finalizers: [a.example/b, a.example/b]}".to_owned(),
        ),
    ] {
        let mut object = yaml(&body);
        object["apiVersion"] = "v1".into();
        object["kind"] = kind.into();
        let path = t.path(kind, "a") + "?fieldManager=test&dryRun=All";
        let reply = PLANE.request("PATCH", &path, Some(("application/apply-patch+yaml", &object)));
        let is_refused = reply.is_err_and(|refusal| refusal.message.contains("duplicate entries"));
        let found = warnings(&child(&format!("v1, kind: {kind}"), "", &body));
        assert_eq!(found.len(), usize::from(is_refused), "{body}: {found:?}");
    }
    let joined = warnings(&child(
        "v1, kind: Pod",
        "",
        &pod(r#"env: {{ [{"name": "A"}] + spec.env }} "#),
    ));
    assert_has(
        &joined[0],
        &["6: Pod `spec.containers.0.env.1`: an earlier item has the same `name`"],
    );
}

#[test]
fn check_warns_of_a_field_that_a_controller_writes_too() {
    let role = "rbac.authorization.k8s.io/v1, kind: ClusterRole";
    let aggregated = "{aggregationRule: {clusterRoleSelectors: []}, rules: []}";
    assert_has(
        &warnings(&child(role, "", aggregated))[0],
        &["`rules`", "aggregationRule"],
    );
    assert_eq!(warnings(&child(role, "createOnly: [$.rules],", aggregated)), [""; 0]);
    assert_eq!(warnings(&child(role, "", "rules: []")), [""; 0]);

    let deployment = child(
        "apps/v1, kind: Deployment",
        "",
        "spec: {replicas: 2, selector: {}, template: {}}",
    );
    let target = "spec: {maxReplicas: 3, scaleTargetRef: {kind: Deployment, name: w}}";
    let autoscaler = child("autoscaling/v2, kind: HorizontalPodAutoscaler", "", target);
    assert_eq!(warnings(&deployment), [""; 0]);
    assert_has(
        &warnings(&(deployment + &autoscaler))[0],
        &["`spec.replicas`", "Autoscaler"],
    );

    let injected = r#"{metadata: {annotations: {cert-manager.io/inject-ca-from: a/b}},
        spec: {caBundle: "", groupPriorityMinimum: 1, versionPriority: 1}}"#;
    let service = child("apiregistration.k8s.io/v1, kind: APIService", "", injected);
    assert_has(&warnings(&service)[0], &["`spec.caBundle`"]);
}

#[test]
fn check_warns_of_a_key_that_yaml_reads_as_another() {
    let map = |body| warnings(&child("v1, kind: ConfigMap", "", body));
    assert_eq!(map("data: {x: a, y: b}"), ["6: YAML reads the key `y` as `true`"]);
    assert_eq!(map("data: {010: a}"), ["6: YAML reads the key `010` as `8`"]);
    assert_eq!(map(r#"data: {"y": a, true: b, 80: c}"#), [""; 0]);

    let dir = directory("");
    dir.edit(
        RULE_FILE,
        "kind: Widget}",
        "kind: Widget, schema: {spec: {x: integer, y: integer}}}",
    );
    let output = dir.run(&["check"]).success();
    assert_has(&output.stdout, &["YAML reads the key `y` as `true`", "rules/r.yaml:4"]);
}

#[test]
fn check_and_the_api_server_agree_on_patterns() {
    for pattern in [
        r"^\w{1,253}$",
        r"^[\w-.]+$",
        r"^\pL{1,1000}$",
        r"a{,2}\Q(\E",
        r"^.{1,1024}$",
        r"^([a-z]{1,63}\.){1,20}$",
        r"(?x)a",
        r"\p{Latn}",
        r"\u0041",
    ] {
        let mut crd = foreign_crd("Pattern");
        let field = json!({"type": "string", "pattern": pattern});
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"a": field});
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All";
        let reply = PLANE.request("POST", path, Some(("application/json", &crd)));

        let dir = directory("");
        let schema = format!(r#"kind: Widget, schema: {{spec: {{a: 'string | pattern="{pattern}"'}}}}}}"#);
        dir.edit(RULE_FILE, "kind: Widget}", &schema);
        let output = dir.run(&["check"]);
        assert_eq!(
            output.code == 0,
            reply.is_ok(),
            "{pattern}: {reply:?}\n{}",
            output.stdout
        );
    }
}
