//! Many children, and much that is none of the operator's business.

use std::time::{Duration, Instant};

use crate::{support::*, usage::Usage, *};

#[test]
fn a_parent_with_200_children_is_not_taken_for_a_fight() {
    let dir = directory(
        r#"
children:
  all: {apiVersion: v1, kind: ConfigMap, each: range(200) | list, name: "c{{ item }}", inline: "data: {v: {{ spec.v }} }"}
status: {v: "{{ spec.v }}", all: "{{ outcome.all.state }}"}"#,
    );
    let t = PLANE.test();
    let operator = t.run_dir(&dir, &[]);
    let parent = t.create(widget("w", "v: a"));
    t.wait_match("Widget", "w", "status: {v: a, all: ready}");
    t.patch("Widget", "w", "spec: {v: b}");
    t.wait_match("Widget", "w", "status: {v: b, all: ready}");
    t.settle();
    let writes = t.writes_since(Mark::START);
    assert_eq!(writes.iter().filter(|write| write.name.starts_with('c')).count(), 400);
    assert!(
        t.events(&parent).is_empty() && !operator.log().contains("Fight"),
        "{}",
        operator.log()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_follow_the_size_of_a_page() {
    let t = PLANE.test();
    let dir = directory("children: {a: {apiVersion: v1, kind: ConfigMap, inline: '{}'}}");
    let peak_kib = || Usage::of(&t.run_dir(&dir, &[])).unwrap().peak_kib;
    let alone = peak_kib();
    let large = json!({"metadata": {"labels": {"operule.dev/parent": "any"}}, "data": {"k": "x".repeat(900_000)}});
    for n in 0..40 {
        t.create(object("ConfigMap", &format!("large{n}"), &large));
    }
    let beside = peak_kib();
    println!("peak KiB: {alone} alone, {beside} over a page of 36 MB");
    assert!(
        beside < alone + 20 * 1024,
        "{alone} KiB alone, {beside} KiB over a page of 36 MB"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn selectors_from_parents_open_a_bounded_number_of_watches() {
    const PARENTS: usize = 60;
    let t = PLANE.test();
    let dir = directory(
        r#"
inputs: {found: {apiVersion: v1, kind: ServiceAccount, selector: "{{ spec.selector }}"}}
status: {found: "{{ inputs.found | length }}"}"#,
    );
    let operator = t.run_dir(&dir, &["--workers", "1"]);
    let labels = |n: usize| json!({format!("key{n}"): "yes"});
    for n in 0..PARENTS {
        t.create(widget(&format!("w{n}"), json!({"selector": labels(n)})));
        t.wait_match("Widget", &format!("w{n}"), "status: {found: 0}");
    }
    let sockets = Usage::of(&operator).unwrap().sockets;
    assert!(sockets < 40, "{sockets} sockets");
    for n in [0, PARENTS - 1] {
        t.create(object(
            "ServiceAccount",
            &format!("a{n}"),
            json!({"metadata": {"labels": labels(n)}}),
        ));
        t.wait_match("Widget", &format!("w{n}"), "status: {found: 1}");
    }
    t.settle();
    assert_match(&t.get("Widget", &format!("w{}", PARENTS - 2)), "status: {found: 0}");
}

#[test]
fn items_may_differ_in_their_namespace_alone() {
    let dir = directory(
        "children: {a: {apiVersion: v1, kind: ConfigMap, each: spec.to, namespace: '{{ item }}', inline: '{}'}}",
    );
    dir.write("w.json", &widget("w", "to: [a, b]").to_string());
    let list = operule(&[
        "render",
        "--dir",
        dir.path(),
        "-f",
        dir.file("w.json").to_str().unwrap(),
        "-o",
        "json",
    ]);
    assert_match(
        &list.json(),
        "items: [{metadata: {name: w, namespace: a}}, {metadata: {name: w, namespace: b}}]",
    );
}

#[test]
#[ignore = "makes 2,000 namespaces, which takes minutes"]
fn a_child_in_each_of_2000_namespaces_holds_up_no_other_rule() {
    const NAMESPACES: usize = 2_000;
    let t = Plane::start(&[crd("Widget", true)], &[]).test();
    for n in 0..NAMESPACES {
        t.create(object(
            "Namespace",
            &format!("n{n}"),
            "metadata: {labels: {tenant: 'yes'}}",
        ));
    }
    let dir = directory(
        r#"
when: meta.name == "wide"
inputs: {tenants: {apiVersion: v1, kind: Namespace, selector: {tenant: "yes"}}}
children:
  copies: {apiVersion: v1, kind: ConfigMap, each: inputs.tenants, namespace: "{{ item.metadata.name }}", inline: "data: {a: b}"}
status: {copies: "{{ children.copies | length }}"}"#,
    );
    let ordinary = "when: meta.name == 'small'\nchildren: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {v: \"{{ spec.v }}\"}'}}";
    dir.write("rules/s.yaml", &rule("s", ordinary));
    let _operator = t.run_dir(&dir, &["--rule", "r", "--rule", "s"]);
    t.create(widget("small", "v: first"));
    t.create(widget("wide", "{}"));
    let (started, mut answers) = (Instant::now(), Vec::new());
    while t.get("Widget", "wide")["status"]["copies"] != NAMESPACES {
        assert!(started.elapsed() < 10 * PATIENCE, "it does not converge:\n{}", t.logs());
        let (asked, value) = (Instant::now(), answers.len().to_string());
        t.patch("Widget", "small", json!({"spec": {"v": value}}));
        t.wait_match("ConfigMap", "small", json!({"data": {"v": value}}));
        answers.push(asked.elapsed());
        std::thread::sleep(Duration::from_millis(200));
    }
    let (took, slowest) = (started.elapsed(), *answers.iter().max().unwrap());
    println!(
        "converged in {took:.1?}; the slowest of {} answers of the other rule took {slowest:.2?}",
        answers.len()
    );
    // The target is 2 s. On a busy machine, it is enough that no answer waited for much of the long pass.
    assert!(slowest < Duration::from_secs(2).max(took / 4));
    t.assert_silent_since(t.settle());
    assert_eq!(
        t.writes_since(Mark::START)
            .iter()
            .filter(|write| write.code == 201 && write.name == "wide")
            .count(),
        NAMESPACES
    );
}

#[test]
#[ignore = "stores 200 MB of Secrets and 200 CRDs, which takes minutes; needs Linux"]
fn unrelated_secrets_and_crds_cost_no_memory() {
    let t = Plane::start(&[crd("Widget", true)], &[]).test();
    let dir = directory(
        r#"
inputs: {source: {apiVersion: v1, kind: Secret, name: "{{ spec.source }}"}}
children: {copy: {apiVersion: v1, kind: Secret, inline: "data: {{ inputs.source.data }}"}}"#,
    );
    t.create(object("Secret", "source", "data: {k: AAAA}"));
    t.create(widget("w", "source: source"));
    // The change of the input comes last on the watch, so all that `meanwhile` did has been seen by then.
    let peak_kib = |value: &str, meanwhile: &dyn Fn()| {
        let operator = t.run_dir(&dir, &[]);
        t.settle();
        meanwhile();
        t.patch("Secret", "source", json!({"data": {"k": value}}));
        t.wait_match("Secret", "w", json!({"data": {"k": value}}));
        Usage::of(&operator).unwrap().peak_kib
    };
    let add_clutter = || {
        let field = |n| {
            (
                format!("field{n}"),
                json!({"type": "string", "description": "words ".repeat(150)}),
            )
        };
        let schema = json!({"type": "object", "properties": (0..100).map(field).collect::<Value>()});
        for n in 0..200 {
            let mut unrelated = crd(&format!("Other{n}"), true);
            unrelated["metadata"]["name"] = format!("other{n}s.g{}.example", n % 20).into();
            unrelated["spec"]["group"] = format!("g{}.example", n % 20).into();
            unrelated["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema.clone();
            t.create(unrelated);
            t.create(object(
                "Secret",
                &format!("other{n}"),
                json!({"stringData": {"k": "x".repeat(1_000_000)}}),
            ));
        }
    };
    let [alone, arriving, present] = [
        peak_kib("BBBB", &|| ()),
        peak_kib("CCCC", &add_clutter),
        peak_kib("DDDD", &|| ()),
    ];
    println!("peak KiB: {alone} alone, {arriving} while the rest arrives, {present} when started beside it");
    assert!(arriving.max(present) < alone + 10 * 1024);
}
