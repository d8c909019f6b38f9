apiVersion: example.com/v1
kind: Shop
metadata:
  name: canary
  labels: {ring: canary}
spec: {}
---
apiVersion: example.com/v1
kind: Shop
metadata:
  name: main
spec: {}
