# A small chart. The benchmark installs the App's CRD under this kind's name too.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: site}
parent: {apiVersion: bench.operule.dev/v1, kind: Site}
children:
  release:
    chart: site
    values: "{{ spec }}"
    kinds: [v1/Secret, v1/ServiceAccount]
