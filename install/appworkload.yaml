# What Korifi's chart stops installing once its own runner is turned off. Both belong in Korifi's root namespace.
# The operator creates them once that namespace and the kind are there, so the manifests also apply before Korifi's.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: korifi-app
  namespace: cf
  annotations:
    operule.dev/create: if-missing
    cloudfoundry.org/propagate-service-account: "true"
    cloudfoundry.org/propagate-deletion: "false"
---
apiVersion: korifi.cloudfoundry.org/v1alpha1
kind: RunnerInfo
metadata:
  name: statefulset-runner
  namespace: cf
  annotations:
    operule.dev/create: if-missing
spec:
  runnerName: statefulset-runner
