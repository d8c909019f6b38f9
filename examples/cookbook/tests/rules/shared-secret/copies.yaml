name: copies follow the source and the labels, and survive the source's loss
steps:
  - apply:
      - examples/shared-secret
      - {apiVersion: v1, kind: Namespace, metadata: {name: trial}}
    present: Secret/staging/licence
    absent: Secret/trial/licence
  - patch:
      Secret/default/licence: {data: {key: bmV3}}
      Namespace/trial: {metadata: {labels: {example.com/licensed: "true"}}}
    expect:
      Secret/staging/licence: {data: {key: bmV3}}
      Secret/trial/licence: {data: {key: bmV3}}
      SharedSecret/licence: {status: {copies: 2}}
  - patch:
      Namespace/trial: {metadata: {labels: {example.com/licensed: null}}}
    absent: Secret/trial/licence
  - delete: Secret/default/licence
    same: Secret/staging/licence
    problem: {SharedSecret/licence: does not exist}
