# yaml-language-server: $schema=../../../.operule/scenario.schema.json
name: a Website is ready once its Deployment is, and scales it in place
steps:
  - apply: examples/website/hello.yaml
    expect:
      Deployment/hello: {spec: {replicas: 2}}
      Website/hello: {status: {conditions: {Ready: {status: "False"}}}}

  - makeReady: Deployment/hello
    expect:
      Website/hello: {status: {available: 2, conditions: {Ready: {status: "True"}}}}

  - patch:
      Website/hello: {spec: {replicas: 3}}
    same: Deployment/hello
    expect:
      Deployment/hello: {spec: {replicas: 3}}

  - delete: Website/hello
    absent: Deployment/hello
