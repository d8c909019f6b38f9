name: a second VirtualDC of one name waits until the first is gone
steps:
  - apply: examples/virtualdc/nightly.yaml
  - apply: {apiVersion: nyamber.cybozu.io/v1beta1, kind: VirtualDC, metadata: {name: nightly, namespace: team-b}}
    same: [Pod/nightly, Service/nightly]
    expect:
      VirtualDC/team-b/nightly: {status: {conditions: {PodCreated: {reason: Conflict}, ServiceCreated: {reason: Conflict}}}}
  - delete: VirtualDC/team-a/nightly
    replaced: [Pod/nightly, Service/nightly]
    expect: {Pod/nightly: {metadata: {labels: {nyamber.cybozu.io/owner-namespace: team-b}}}}
---
name: a stranger's Pod is reported, and outlives the VirtualDC
steps:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: nightly, namespace: nyamber-runner}
        spec: {containers: [{name: main, image: busybox}]}
      - examples/virtualdc/nightly.yaml
    children: {VirtualDC/nightly: {pod: conflict}}
    expect: {VirtualDC/nightly: {status: {conditions: {PodCreated: {status: "False", reason: Conflict}}}}}
  - delete: VirtualDC/nightly
    absent: VirtualDC/nightly
    same: Pod/nightly
---
name: a deleted VirtualDC stays until its Pod is gone
steps:
  - apply: examples/virtualdc/nightly.yaml
  - patch: {Pod/nightly: {metadata: {finalizers: [example.com/hold]}}}
    delete: VirtualDC/nightly
    absent: Service/nightly
    present: VirtualDC/nightly
  - patch: {Pod/nightly: {metadata: {finalizers: null}}}
    absent: [Pod/nightly, VirtualDC/nightly]
