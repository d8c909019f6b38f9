# A web app that is migrated before each new version, scales with load, and restarts when its ConfigMap changes.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: webapp}
parent:
  apiVersion: example.com/v1
  kind: WebApp
  schema:
    spec:
      image: string | required=true description="Without a tag"
      version: string | required=true description="The image's tag"
      configMap: string | required=true description="Its keys become environment variables"
      minReplicas: integer | default=2 minimum=1
      maxReplicas: integer | default=10 minimum=1
      migration:
        command: "[]string | required=true"
        podAnnotations: map[string]string
    status:
      available: integer
inputs:
  config: {apiVersion: v1, kind: ConfigMap, name: "{{ spec.configMap }}"}
let:
  image: "{{ spec.image }}:{{ spec.version }}"
validate:
  - test: inputs.config is defined
    message: the ConfigMap {{ spec.configMap }} does not exist
  - test: spec.minReplicas <= spec.maxReplicas
    message: minReplicas is greater than maxReplicas
children:
  migration:
    apiVersion: batch/v1
    kind: Job
    # A new version is a new name, and so a new Job.
    name: "{{ (meta.name ~ '-migrate-' ~ spec.version) | dns_label }}"
    update: never
    inline: |
      spec:
        template:
          metadata:
            annotations: {{ spec.migration.podAnnotations | optional }}
          spec:
            restartPolicy: Never
            containers:
              - name: migrate
                image: {{ image }}
                command: {{ spec.migration.command }}
                envFrom:
                  - configMapRef: {name: {{ spec.configMap }} }
  web:
    apiVersion: apps/v1
    kind: Deployment
    after: [migration]
    createOnly: [$.spec.replicas] # From then on it is the autoscaler's.
    inline: |
      spec:
        replicas: {{ spec.minReplicas }}
        selector:
          matchLabels: {example.com/webapp: {{ meta.name }} }
        template:
          metadata:
            labels: {example.com/webapp: {{ meta.name }} }
            annotations:
              example.com/config-hash: {{ inputs.config.data | default({}) | sha256 }}
          spec:
            containers:
              - name: web
                image: {{ image }}
                envFrom:
                  - configMapRef: {name: {{ spec.configMap }} }
                resources:
                  requests: {cpu: 100m}
  service:
    apiVersion: v1
    kind: Service
    inline: |
      spec:
        selector: {example.com/webapp: {{ meta.name }} }
        ports:
          - {port: 80, targetPort: 8080}
  autoscaler:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    inline: |
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ meta.name }} }
        minReplicas: {{ spec.minReplicas }}
        maxReplicas: {{ spec.maxReplicas }}
status:
  available: "{{ children.web.status.availableReplicas | default(0) }}"
