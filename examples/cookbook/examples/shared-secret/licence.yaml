apiVersion: v1
kind: Namespace
metadata:
  name: staging
  labels: {example.com/licensed: "true"}
---
apiVersion: v1
kind: Secret
metadata: {name: licence, namespace: default}
stringData: {key: not-a-real-key}
---
apiVersion: example.com/v1
kind: SharedSecret
metadata: {name: licence}
spec:
  from: {namespace: default, name: licence}
  to:
    matchLabels: {example.com/licensed: "true"}
