# A namespace for each team, with a quota and a binding for each role that has members.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: team}
parent:
  apiVersion: example.com/v1
  kind: Team
  schema:
    scope: Cluster
    spec:
      cpu: resource.Quantity | default=4
      memory: resource.Quantity | default=8Gi
      users:
        admin: "[]string"
        edit: "[]string"
        view: "[]string"
    status:
      namespace: string
params:
  prefix: {default: team-, description: Starts the name of each team's namespace}
let:
  home: "{{ params.prefix }}{{ meta.name }}"
children:
  namespace:
    apiVersion: v1
    kind: Namespace
    name: "{{ home }}"
    keep: always # Deleting a Team must not delete its work.
    inline: |
      metadata:
        labels: {example.com/team: {{ meta.name }} }
  quota:
    apiVersion: v1
    kind: ResourceQuota
    namespace: "{{ home }}"
    after: [namespace]
    inline: |
      spec:
        hard:
          requests.cpu: {{ spec.cpu }}
          requests.memory: {{ spec.memory }}
  bindings:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    each: spec.users
    when: item.value
    name: team-{{ item.key }}
    namespace: "{{ home }}"
    after: [quota]
    inline: |
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ item.key }} }
      subjects:
        {% for user in item.value %}
        - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ user }} }
        {% endfor %}
status:
  namespace: "{{ children.namespace.metadata.name | optional }}"
# The operator may hand out these roles without holding them.
rbac:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admin, edit, view]
    verbs: [bind]
