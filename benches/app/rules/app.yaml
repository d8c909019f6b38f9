# The benchmark's second operator. benches/baseline/app.go is the same in Go.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: app}
parent: {apiVersion: bench.operule.dev/v1, kind: App}
children:
  config:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      data:
        greeting: {{ spec.greeting }}
        edition: first
  server:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        replicas: {{ spec.replicas }}
        selector: {matchLabels: {app: {{ meta.name }} }}
        template:
          metadata: {labels: {app: {{ meta.name }} }}
          spec:
            containers:
              - name: server
                image: {{ spec.image }}
                ports: [{containerPort: 8080}]
                envFrom: [{configMapRef: {name: {{ meta.name }} }}]
status:
  observedGeneration: "{{ meta.generation }}"
  available: "{{ children.server.status.availableReplicas | default(0) }}"
