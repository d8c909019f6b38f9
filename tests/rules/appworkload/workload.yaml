name: a budget exists only while there are several instances
steps:
  - apply: examples/appworkload/web.yaml
    expect:
      StatefulSet/bakery-cf-space-079c6595d2: {spec: {replicas: 3}}
      PodDisruptionBudget/bakery-cf-space-079c6595d2:
        metadata: {ownerReferences: [{kind: StatefulSet}]}
        spec: {minAvailable: 50%}
  - patch: {AppWorkload/bakery-web: {spec: {instances: 2}}}
    same: [StatefulSet/bakery-cf-space-079c6595d2, PodDisruptionBudget/bakery-cf-space-079c6595d2]
  - patch: {AppWorkload/bakery-web: {spec: {instances: 1}}}
    absent: PodDisruptionBudget/bakery-cf-space-079c6595d2
    expect: {StatefulSet/bakery-cf-space-079c6595d2: {spec: {replicas: 1}}}
---
name: changes by hand are undone
steps:
  - apply: examples/appworkload/web.yaml
  - restart: true
    writes: none
  - patch: {StatefulSet/bakery-cf-space-079c6595d2: {spec: {replicas: 9}}}
    expect: {StatefulSet/bakery-cf-space-079c6595d2: {spec: {replicas: 3}}}
  - delete: PodDisruptionBudget/bakery-cf-space-079c6595d2
    replaced: PodDisruptionBudget/bakery-cf-space-079c6595d2
  - delete: StatefulSet/bakery-cf-space-079c6595d2
    replaced: [StatefulSet/bakery-cf-space-079c6595d2, PodDisruptionBudget/bakery-cf-space-079c6595d2]
---
name: a new version is rolled out in place, until the app is stopped
steps:
  - apply: examples/appworkload/web.yaml
  - patch: {AppWorkload/bakery-web: {spec: {version: "2"}}}
    same: StatefulSet/bakery-cf-space-079c6595d2
    expect: {StatefulSet/bakery-cf-space-079c6595d2: {metadata: {labels: {korifi.cloudfoundry.org/version: "2"}}}}
  - patch: {AppWorkload/bakery-web: {metadata: {annotations: {korifi.cloudfoundry.org/last-stop-app-rev: "2"}}}}
    present: StatefulSet/bakery-cf-space-2d772be6b8
    absent: StatefulSet/bakery-cf-space-079c6595d2
---
name: under the 2023 profile each version has a StatefulSet of its own
params:
  appworkload: {profile: "2023"}
steps:
  - apply: examples/appworkload/worker.yaml
    present: StatefulSet/bakery-cf-space-a5b27097a0
  - patch: {AppWorkload/bakery-worker: {spec: {version: "2"}}}
    present: StatefulSet/bakery-cf-space-1467e8544d
    absent: StatefulSet/bakery-cf-space-a5b27097a0
  - delete: AppWorkload/bakery-worker
    absent: StatefulSet/bakery-cf-space-1467e8544d
---
name: a deleted workload counts its instances until they are gone
steps:
  - apply: examples/appworkload/web.yaml
  - patch: {StatefulSet/bakery-cf-space-079c6595d2: {metadata: {finalizers: [example.com/hold]}}}
    makeReady: StatefulSet/bakery-cf-space-079c6595d2
    delete: AppWorkload/bakery-web
    expect:
      AppWorkload/bakery-web:
        status:
          actualInstances: 3
          conditions: {Ready: {status: "False", reason: StillRunning, message: 3 instances still running}}
  - patch: {StatefulSet/bakery-cf-space-079c6595d2: {metadata: {finalizers: null}}}
    absent: [StatefulSet/bakery-cf-space-079c6595d2, AppWorkload/bakery-web]
