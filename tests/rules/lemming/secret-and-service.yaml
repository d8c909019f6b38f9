name: the Secret goes with `tls`, and comes back with it
steps:
  - apply: examples/lemming/router.yaml
  - patch: {Lemming/router: {spec: {tls: null}}}
    absent: Secret/router-tls
    replaced: Pod/router
    expect: {Pod/router: {spec: {volumes: null, containers: [{args: {$not: {$contains: --tls_key_file}}}]}}}
  - apply: examples/lemming/router.yaml
    present: Secret/router-tls
    replaced: Pod/router
---
name: a user's own Secret is mounted, and never changed or deleted
steps:
  - apply:
      - {apiVersion: v1, kind: Secret, metadata: {name: router-tls}, stringData: {tls.crt: mine, tls.key: mine}}
      - examples/lemming/router.yaml
    expect:
      Secret/router-tls: {metadata: {ownerReferences: null}, stringData: {tls.crt: mine, tls.key: mine}}
      Pod/router: {spec: {volumes: {tls: {secret: {secretName: router-tls}}}}}
  - patch: {Lemming/router: {spec: {tls: null}}}
    same: Secret/router-tls
    expect: {Pod/router: {spec: {volumes: null}}}
---
name: a device runs on while its user replaces the Secret, and only a new Pod goes without it
steps:
  - apply:
      - &secret {apiVersion: v1, kind: Secret, metadata: {name: router-tls}, stringData: {tls.crt: mine, tls.key: mine}}
      - examples/lemming/router.yaml
    patch: {Lemming/router: {spec: {tls: {selfSigned: null}}}}
  - {delete: Secret/router-tls, writes: none}
  - {restart: true, writes: none}
  - {apply: [*secret], writes: none}
  - {delete: Secret/router-tls, writes: none}
  - patch: {Lemming/router: {spec: {image: "lemming:2"}}}
    writes: [delete Pod/router, create Pod/router]
    expect: {Pod/router: {spec: {volumes: null}}}
  - apply: [*secret]
    replaced: Pod/router
    expect: {Pod/router: {spec: {volumes: {tls: {secret: {secretName: router-tls}}}}}}
  - {delete: Secret/router-tls, writes: none}
  - patch: {Lemming/router: {spec: {tls: null}}}
    expect: {Pod/router: {spec: {volumes: null}}}
---
name: ports change the Service in place, and never the Pod
steps:
  - apply: examples/lemming/router.yaml
  - patch: {Lemming/router: {spec: {ports: {p4rt: {innerPort: 9559, outerPort: 559}}}}}
    writes: update Service/service-router
    expect:
      Service/service-router: {spec: {ports: [{name: gnmi}, {name: gribi}, {name: p4rt, port: 559, targetPort: 9559}]}}
  - patch: {Lemming/router: {spec: {ports: null}}}
    writes: delete Service/service-router
---
name: each child comes back by itself, until the device is deleted
steps:
  - apply: examples/lemming/router.yaml
  - {delete: Pod/router, writes: create Pod/router}
  - {delete: Service/service-router, writes: create Service/service-router}
  - {delete: Secret/router-tls, writes: create Secret/router-tls}
  - delete: Lemming/router
    absent: [Pod/router, Service/service-router, Secret/router-tls]
