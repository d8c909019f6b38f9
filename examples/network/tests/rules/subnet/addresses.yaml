name: a subnet gets a gateway and a range of leases
steps:
  - apply: examples/subnet
    expect:
      ConfigMap/office:
        data: {gateway: 10.1.0.1, firstLease: 10.1.0.2, lastLease: 10.1.1.254}
