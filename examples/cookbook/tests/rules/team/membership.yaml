name: bindings follow the users, and the namespace outlives the team
steps:
  - apply: examples/team
    expect:
      ResourceQuota/team-payments/payments:
        spec: {hard: {requests.memory: 16Gi}}
      RoleBinding/team-payments/team-admin:
        roleRef: {name: admin}
        subjects: [{name: lead@example.com}]
    present: RoleBinding/team-view
    absent: RoleBinding/team-edit
  - patch:
      Team/payments: {spec: {users: {edit: [dev@example.com], view: []}}}
    present: RoleBinding/team-edit
    absent: RoleBinding/team-view
  - delete: Team/payments
    present: Namespace/team-payments
    absent: [ResourceQuota/payments, RoleBinding/team-admin, RoleBinding/team-edit]
