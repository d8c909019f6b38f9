name: a cluster is resized in place, within its maximum
steps:
  - apply: examples/minicluster/hello.yaml
    expect:
      Job/hello: {spec: {completionMode: Indexed, parallelism: 2, completions: 2}}
      MiniCluster/hello: {status: {size: 2, maximumSize: 4, selector: hpa-selector=hello}}
  - patch: {MiniCluster/hello: {spec: {size: 3}}}
    writes: [update Job/hello, status MiniCluster/hello]
    expect: {Job/hello: {spec: {parallelism: 3, completions: 3}}, MiniCluster/hello: {status: {size: 3}}}
  - patch: {MiniCluster/hello: {spec: {size: 9}}}
    same: Job/hello
    expect: {Job/hello: {spec: {parallelism: 4, completions: 4}}, MiniCluster/hello: {spec: {size: 4}}}
  - patch: {MiniCluster/hello: {spec: {size: 0}}}
    expect: {Job/hello: {spec: {parallelism: 4}}, MiniCluster/hello: {spec: {size: 4}}}
---
name: without a maximum, the first size is the largest for good
steps:
  - apply: examples/minicluster/hello.yaml
    patch: {MiniCluster/hello: {spec: {maxSize: null}}}
  - patch: {MiniCluster/hello: {spec: {size: 1}}}
    expect: {Job/hello: {spec: {parallelism: 1, completions: 1}}}
  - patch: {MiniCluster/hello: {spec: {size: 6, maxSize: 8}}}
    expect: {Job/hello: {spec: {parallelism: 2}}, MiniCluster/hello: {spec: {size: 2}, status: {maximumSize: 2}}}
---
name: a size above the maximum makes nothing until it is corrected
steps:
  - apply: examples/minicluster/hello.yaml
    patch: {MiniCluster/hello: {spec: {size: 5}}}
    writes: status MiniCluster/hello
    problem: {MiniCluster/hello: maxSize}
    expect: {MiniCluster/hello: {status: {conditions: {Stalled: {status: "True", reason: InvalidSpec}}}}}
  - patch: {MiniCluster/hello: {spec: {size: 4}}}
    present: [ConfigMap/hello-entrypoint, Service/hello, Job/hello]
    problem: {MiniCluster/hello: none}
