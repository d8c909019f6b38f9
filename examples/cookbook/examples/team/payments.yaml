apiVersion: example.com/v1
kind: Team
metadata: {name: payments}
spec:
  memory: 16Gi
  users:
    admin: [lead@example.com]
    view: [audit@example.com, support@example.com]
