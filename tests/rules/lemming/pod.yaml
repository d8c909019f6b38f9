name: a device gets a certificate, a Pod and a Service, and then silence
steps:
  - apply: examples/lemming/router.yaml
    writes: [create Secret/router-tls, create Pod/router, create Service/service-router, status Lemming/router]
    expect:
      Lemming/router: {status: {phase: Unknown, message: "Pod Details: "}}
      Secret/router-tls: {type: kubernetes.io/tls, stringData: {tls.crt: {$contains: BEGIN CERTIFICATE}}}
      Pod/router:
        metadata: {labels: {vendor: OPENCONFIG, app: router, topo: default}}
        spec:
          initContainers: [{args: ["1", "0"]}]
          containers:
            - args: [--target=router, --alsologtostderr, --enable_dataplane,
                     --tls_key_file, /certs/tls.key, --tls_cert_file, /certs/tls.crt]
          volumes: {tls: {secret: {secretName: router-tls}}}
  - restart: true
    writes: none
---
name: a new image replaces the Pod, once the old one is gone
steps:
  - apply: examples/lemming/router.yaml
  - patch: {Pod/router: {metadata: {finalizers: [example.com/hold]}}}
    makeReady: Pod/router
  - patch: {Lemming/router: {spec: {image: "lemming:2"}}}
    writes: [delete Pod/router, status Lemming/router]
    expect: {Lemming/router: {status: {phase: Unknown}}}
  - patch: {Pod/router: {metadata: {finalizers: null}}}
    replaced: Pod/router
    expect: {Pod/router: {spec: {containers: [{image: "lemming:2"}]}}}
---
name: what the Pod does not show leaves it running
steps:
  - apply: examples/lemming/router.yaml
  - patch: {Lemming/router: {spec: {configFile: other.yaml, tls: {selfSigned: {commonName: other}}}}}
    writes: none
  - patch: {Lemming/router: {metadata: {labels: {vendor: OTHER}}}}
    same: [Pod/router, Secret/router-tls]
---
name: an image that is set by hand stays until the Pod is replaced
steps:
  - apply: examples/lemming/router.yaml
  - patch: {Pod/router: {spec: {initContainers: [{name: init, image: "by-hand:1", args: ["1", "0"]}]}}}
    writes: none
  - {restart: true, writes: none}
  - delete: Pod/router
    expect: {Pod/router: {spec: {initContainers: [{image: {$not: "by-hand:1"}}]}}}
---
name: the phase follows the Pod
steps:
  - apply: examples/lemming/router.yaml
  - status: {Pod/router: {phase: Running}}
    expect: {Lemming/router: {status: {phase: Running}}}
  - status: {Pod/router: {phase: Failed, message: evicted}}
    expect: {Lemming/router: {status: {phase: Failed, message: "Pod Details: evicted"}}}
    same: Pod/router
---
name: the administrator's arguments are sorted in among the default flags
params:
  lemming: {extraArgs: [--z, --b=1]}
steps:
  - apply: examples/lemming/router.yaml
    patch: {Lemming/router: {spec: {tls: null}}}
    expect:
      Pod/router: {spec: {containers: [{args: [--target=router, --alsologtostderr, --b=1, --enable_dataplane, --z]}]}}
---
name: without an init image there is no Pod, and the status says why
steps:
  - apply: examples/lemming/router.yaml
    patch: {Lemming/router: {spec: {initImage: null}}}
    absent: Pod/router
    children: {Lemming/router: {pod: invalid, service: ready}}
    expect: {Lemming/router: {status: {phase: Unknown, message: spec.initImage is required}}}
