# Keeps a copy of one Secret in every namespace that has some labels.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: shared-secret}
parent:
  apiVersion: example.com/v1
  kind: SharedSecret
  schema:
    scope: Cluster # Whoever may create one can read any Secret, so it is for administrators.
    spec:
      from:
        namespace: string | required=true
        name: string | required=true
      to: meta/v1.LabelSelector | required=true
    status:
      copies: integer
inputs:
  source:
    apiVersion: v1
    kind: Secret
    namespace: "{{ spec.from.namespace }}"
    name: "{{ spec.from.name }}"
  namespaces: {apiVersion: v1, kind: Namespace, selector: "{{ spec.to }}"}
validate:
  - test: inputs.source is defined
    message: the Secret {{ spec.from.namespace }}/{{ spec.from.name }} does not exist
children:
  copies:
    apiVersion: v1
    kind: Secret
    each: inputs.namespaces
    when: item.metadata.name != spec.from.namespace and not item.metadata.deletionTimestamp
    name: "{{ meta.name }}"
    namespace: "{{ item.metadata.name }}"
    inline: |
      type: {{ inputs.source.type | optional }}
      data: {{ inputs.source.data | optional }}
status:
  copies: "{{ children.copies | length }}"
