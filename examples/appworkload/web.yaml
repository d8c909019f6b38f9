# Three instances with a service binding: a StatefulSet and a PodDisruptionBudget.
apiVersion: korifi.cloudfoundry.org/v1alpha1
kind: AppWorkload
metadata:
  name: bakery-web
  namespace: cf-space
  annotations:
    korifi.cloudfoundry.org/last-stop-app-rev: "1"
spec:
  runnerName: statefulset-runner
  GUID: bakery-web
  appGUID: bakery
  version: "1"
  processType: web
  instances: 3
  image: registry.example.com/bakery:1
  command: [/cnb/lifecycle/launcher, gunicorn --bind :$PORT bakery]
  ports: [8080]
  env:
    - {name: PORT, value: "8080"}
  services:
    - {guid: orders-binding, name: orders, secret: orders-credentials}
  livenessProbe:
    httpGet: {path: /up, port: 8080}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 128Mi}
