name: the password is made once, and is there for the next Database of that name
steps:
  - apply: examples/database
    expect:
      Secret/orders-credentials:
        # In base64: 32 characters, and a URL that starts with postgres://app:
        data: {password: {$matches: "^.{43}=$"}, url: {$matches: ^cG9zdGdyZXM6Ly9hcHA6}}
  - makeReady: StatefulSet/orders
    expect:
      Database/orders:
        status: {secret: orders-credentials, conditions: {Ready: {status: "True"}}}
  - restart: true
    writes: none
  - delete: Database/orders
    absent: StatefulSet/orders
  - apply: examples/database
    same: Secret/orders-credentials
    children:
      Database/orders: {credentials: ready}
