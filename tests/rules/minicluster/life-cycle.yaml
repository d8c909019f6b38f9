name: an edit changes no child, but one that is deleted returns with it
steps:
  - apply: examples/minicluster/hello.yaml
    writes: [create ConfigMap/hello-entrypoint, create Service/hello, create Job/hello, status MiniCluster/hello]
  - patch: {MiniCluster/hello: {spec: {containers: [{image: debian, command: uptime}]}}}
    restart: true
    writes: status MiniCluster/hello
  - delete: ConfigMap/hello-entrypoint
    same: Job/hello
    expect: {ConfigMap/hello-entrypoint: {data: {wait-0: {$contains: uptime}, curve.cert: {$contains: public-key}}}}
---
name: a service gets a Pod of its own, and a sidecar's ports a Service
steps:
  - apply: examples/minicluster/sweep.yaml
    absent: Service/db
    expect:
      Service/sweep-results: {spec: {ports: [{port: 80}]}}
      Pod/sweep-services:
        metadata: {labels: {job-name: sweep, job-index: services, hpa-selector: null}}
        spec: {hostname: sweep-services, subdomain: sweep, containers: {db: {image: redis, command: null}}}
---
name: a finished cluster stays, unless it asks to be cleaned up
steps:
  - apply: examples/minicluster/hello.yaml
  - makeReady: Job/hello
    expect: {MiniCluster/hello: {status: {conditions: {JobFinished: {status: "True"}}}}}
  - patch: {MiniCluster/hello: {spec: {cleanup: true}}}
    absent: [MiniCluster/hello, Job/hello, Service/hello, ConfigMap/hello-entrypoint]
