# One parent with a child in every labelled namespace.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: copies}
parent: {apiVersion: bench.operule.dev/v1, kind: App}
inputs:
  namespaces: {apiVersion: v1, kind: Namespace, selector: {copies: wanted}}
children:
  copy:
    apiVersion: v1
    kind: ConfigMap
    each: inputs.namespaces | map(attribute="metadata.name")
    namespace: "{{ item }}"
    inline: "data: {greeting: {{ spec.greeting }} }"
status:
  available: "{{ children.copy | length }}"
