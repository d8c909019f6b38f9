name: another runner's workload is left alone
steps:
  - apply: examples/appworkload/worker.yaml
    patch: {AppWorkload/bakery-worker: {spec: {runnerName: another-runner}}}
    writes: none
---
name: only this runner's RunnerInfo, which is installed with it, is answered
steps:
  - apply:
      apiVersion: korifi.cloudfoundry.org/v1alpha1
      kind: RunnerInfo
      metadata: {name: other}
      spec: {runnerName: other}
    writes: none
    expect:
      RunnerInfo/statefulset-runner:
        status: {observedGeneration: 1, capabilities: {rollingDeploy: true}, conditions: {Ready: {status: "True"}}}
