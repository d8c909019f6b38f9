name: a preview can be extended, and goes with its children when its time is up
steps:
  - apply: examples/preview
    expect:
      Preview/new-checkout: {status: {expiresAt: "2030-01-01T08:00:00Z"}}
  - patch:
      Preview/new-checkout: {spec: {lifetime: 1d}}
  - advance: 23h
    present: Deployment/new-checkout
    writes: none
  - advance: 1h
    absent: [Preview/new-checkout, Deployment/new-checkout, Service/new-checkout]
