# What Korifi's chart stops installing once its own runner is turned off. Both belong in Korifi's root namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: korifi-app
  namespace: cf
  annotations:
    cloudfoundry.org/propagate-service-account: "true"
    cloudfoundry.org/propagate-deletion: "false"
---
apiVersion: korifi.cloudfoundry.org/v1alpha1
kind: RunnerInfo
metadata:
  name: statefulset-runner
  namespace: cf
spec:
  runnerName: statefulset-runner
