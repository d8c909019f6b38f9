//! The helpers that the other tests rely on can tell right from wrong.

mod support;

use serde_json::json;
use support::*;

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shops.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Shop, plural: shops}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {sizes: {type: array, items: {type: integer}}}}
            status: {type: object, properties: {open: {type: boolean}}}
";

#[test]
fn a_subset_allows_more_keys_but_not_more_items() {
    let actual = yaml("{a: [{b: 0644, c: 2}], d: x}");
    assert_eq!(mismatch(&actual, &json!({"a": [{"b": 420}], "e": null})), None);
    assert_eq!(
        mismatch(&actual, &json!({"a": [{"c": 3}]})).unwrap(),
        "$.a[0].c is 2, not 3"
    );
    for wrong in [
        json!({"a": []}),
        json!({"d": null}),
        json!({"e": {}}),
        json!({"e": {"f": 1}}),
    ] {
        assert!(mismatch(&actual, &wrong).is_some(), "{wrong}");
    }
}

#[test]
fn crds_differ_by_path_and_not_by_description() {
    let changed = CRD.replace("{type: integer}", "{type: string, description: A size.}");
    assert_eq!(
        crd_differences(&yaml(CRD), &yaml(&changed)),
        [r#".v1.schema.spec.sizes.[].(type): ours "integer", theirs "string""#]
    );
}

#[test]
fn objects_are_written_and_found_in_the_namespace_of_their_test() {
    let plane = Plane::start(&[yaml(CRD)], &[]);
    let (t, other) = (plane.test(), plane.test());
    let shop = t.create("{apiVersion: example.com/v1, kind: Shop, metadata: {name: a, labels: {x: z}}}");
    t.apply("{apiVersion: example.com/v1, kind: Shop, metadata: {name: a}, spec: {sizes: [1]}}");
    t.patch_status("Shop", "a", "open: true");
    t.wait_match("Shop", "a", "{spec: {sizes: [1]}, status: {open: true}}");
    assert_eq!(t.try_patch("Shop", "a", "spec: {sizes: [big]}").unwrap_err().code, 422);
    assert_eq!(other.find("Shop", "a"), None);
    assert_eq!(other.everywhere().select("Shop", "x=z").len(), 1);
    assert!(t.names("Namespace").contains(&other.namespace));
    assert!(t.events(&shop).is_empty());
    t.delete("Shop", "a");
    t.wait_gone("Shop", "a");
    t.assert_silent_since(Mark::START);
}
