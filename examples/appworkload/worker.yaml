# One instance, so no PodDisruptionBudget.
apiVersion: korifi.cloudfoundry.org/v1alpha1
kind: AppWorkload
metadata:
  name: bakery-worker
  namespace: cf-space
spec:
  runnerName: statefulset-runner
  GUID: bakery-worker
  appGUID: bakery
  version: "1"
  processType: worker
  image: registry.example.com/bakery:1
  command: [/cnb/lifecycle/launcher, python -m bakery.oven]
