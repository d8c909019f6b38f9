name: each version is migrated before it serves
steps:
  - apply: examples/webapp
    present: [Job/shop-migrate-1-0, Service/shop, HorizontalPodAutoscaler/shop]
    absent: Deployment/shop
  - makeReady: Job/shop-migrate-1-0
    expect:
      Deployment/shop: {spec: {replicas: 2}}
  - patch:
      WebApp/shop: {spec: {version: "2.0"}}
    present: [Job/shop-migrate-1-0, Job/shop-migrate-2-0]
    expect:
      Deployment/shop:
        spec: {template: {spec: {containers: [{image: "registry.example.com/shop:1.0"}]}}}
  - makeReady: Job/shop-migrate-2-0
    absent: Job/shop-migrate-1-0
    expect:
      Deployment/shop:
        spec: {template: {spec: {containers: [{image: "registry.example.com/shop:2.0"}]}}}
---
name: the pods restart when the ConfigMap's data changes, and only then
steps:
  - apply: examples/webapp
  - makeReady: Job/shop-migrate-1-0
  - patch:
      ConfigMap/shop-settings: {metadata: {labels: {reviewed: "true"}}}
    writes: none
  - patch:
      ConfigMap/shop-settings: {data: {CURRENCY: CHF}}
    writes: update Deployment/shop
  - delete: ConfigMap/shop-settings
    same: Deployment/shop
    problem: {WebApp/shop: the ConfigMap shop-settings does not exist}
---
name: the autoscaler's size survives a restart of the pods
steps:
  - apply: examples/webapp
  - makeReady: Job/shop-migrate-1-0
  - patch:
      Deployment/shop: {spec: {replicas: 5}}
    writes: none
  - patch:
      ConfigMap/shop-settings: {data: {CURRENCY: CHF}}
    writes: update Deployment/shop
    expect:
      Deployment/shop: {spec: {replicas: 5}}
