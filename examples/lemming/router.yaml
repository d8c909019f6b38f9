apiVersion: lemming.openconfig.net/v1alpha1
kind: Lemming
metadata:
  name: router
  labels:
    vendor: OPENCONFIG
spec:
  image: us-west1-docker.pkg.dev/openconfig-lemming/release/lemming:ga
  initImage: us-west1-docker.pkg.dev/kne-external/kne/init-wait:ga
  command: /lemming/lemming
  interfaceCount: 1
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  ports:
    gribi: {innerPort: 9340, outerPort: 9340}
    gnmi: {innerPort: 9339, outerPort: 9339}
  tls:
    selfSigned: {commonName: router, keySize: 2048}
