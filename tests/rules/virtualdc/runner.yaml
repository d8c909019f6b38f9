name: a VirtualDC gets a runner and a Service in the shared namespace
steps:
  - apply: examples/virtualdc/nightly.yaml
    expect:
      Service/nyamber-runner/nightly: {spec: {ports: [{name: status, port: 80, targetPort: 8080}]}}
      Pod/nyamber-runner/nightly:
        metadata: {labels: {nyamber.cybozu.io/owner-namespace: team-a, nyamber.cybozu.io/owner: nightly}}
        spec:
          containers:
            - env: [{name: NECO_BRANCH, value: main}, {name: NECO_APPS_BRANCH, value: main}]
              args: ["neco_bootstrap:/scripts/neco-bootstrap", "neco_apps_bootstrap:/scripts/neco-apps-bootstrap"]
      VirtualDC/nightly:
        metadata: {finalizers: [nyamber.cybozu.io/finalizer]}
        status:
          conditions:
            PodCreated: {status: "True", reason: OK}
            ServiceCreated: {status: "True", reason: OK}
            PodAvailable: {status: "False", reason: NotScheduled}
  - status: {Pod/nightly: {conditions: [{type: PodScheduled, status: "True"}]}}
    expect: {VirtualDC/nightly: {status: {conditions: {PodAvailable: {status: "False", reason: NotAvailable}}}}}
  - makeReady: Pod/nightly
    expect: {VirtualDC/nightly: {status: {conditions: {PodAvailable: {status: "True", reason: OK}}}}}
---
name: the spec chooses the branches and jobs
steps:
  - apply: examples/virtualdc/smoke-test.yaml
    expect:
      Pod/smoke-test:
        spec:
          containers:
            - env: [{name: NECO_BRANCH, value: release}]
              args: ["neco_bootstrap:/scripts/neco-bootstrap", "user_defined_command:/scripts/smoke-test --quick"]
---
name: a deleted Service comes back, but a runner never runs twice
steps:
  - apply: examples/virtualdc/nightly.yaml
  - delete: Service/nightly
    replaced: Service/nightly
  - delete: Pod/nightly
    restart: true
    absent: Pod/nightly
    expect:
      VirtualDC/nightly: {status: {conditions: {PodCreated: {status: "True"}, PodAvailable: {reason: NotExists}}}}
---
name: the condition follows the runner's jobs
steps:
  - apply: examples/virtualdc/nightly.yaml
    expect: {VirtualDC/nightly: {status: {conditions: {PodJobCompleted: null}}}}
  - reply:
      http://nightly.nyamber-runner/status: {jobs: [{name: first, status: Completed}, {name: second, status: Running}]}
    expect:
      VirtualDC/nightly: {status: {conditions: {PodJobCompleted: {status: "False", reason: Running, message: second}}}}
  - advance: 1h
    writes: none
  - reply:
      http://nightly.nyamber-runner/status: {jobs: [{name: first, status: Completed}, {name: second, status: Completed}]}
    expect:
      VirtualDC/nightly:
        status: {conditions: {PodJobCompleted: {status: "True", reason: OK, lastTransitionTime: "2030-01-01T01:00:00Z"}}}
---
name: nothing is made until the pod template is there
steps:
  - apply: examples/virtualdc/nightly.yaml
    delete: ConfigMap/nyamber-pod-template
    absent: [Pod/nightly, Service/nightly]
    expect: {VirtualDC/nightly: {status: {conditions: [{type: PodCreated, status: "False", reason: TemplateError}]}}}
  - apply: install/virtualdc.yaml
    present: [Pod/nightly, Service/nightly]
---
name: the spec cannot be changed
sandboxOnly: true
steps:
  - apply: examples/virtualdc/smoke-test.yaml
  - patch: {VirtualDC/smoke-test: {spec: {necoBranch: modified}}}
    refused: necoBranch
  - patch: {VirtualDC/smoke-test: {metadata: {labels: {team: b}}}}
    writes: none
