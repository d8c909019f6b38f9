# Publishes the gateway and the DHCP range of a subnet. `host` and `network_size` come from ../main.rs.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: subnet}
parent:
  apiVersion: example.com/v1
  kind: Subnet
  schema:
    spec:
      cidr: string | default=10.0.0.0/24
validate:
  - test: network_size(spec.cidr) >= 8
    message: a subnet needs at least 8 addresses
children:
  settings:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      data:
        gateway: {{ spec.cidr | host(1) }}
        firstLease: {{ spec.cidr | host(2) }}
        lastLease: {{ spec.cidr | host(network_size(spec.cidr) - 2) }}
