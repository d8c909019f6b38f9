# PostgreSQL with a password that is made once, and a Secret that holds the URL for its clients.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: database}
parent:
  apiVersion: example.com/v1
  kind: Database
  schema:
    spec:
      storage: resource.Quantity | default=1Gi immutable=true
    status:
      secret: string
params:
  image: {default: "postgres:17", description: The PostgreSQL image}
let:
  labels: {example.com/database: "{{ meta.name }}"}
children:
  credentials:
    apiVersion: v1
    kind: Secret
    name: "{{ meta.name }}-credentials"
    generate:
      - {hook: password, key: password, length: 32}
    # The volume outlives the Database, so its password must too; a new Database of the same name takes both back.
    keep: always
    adopt: live.metadata.labels["example.com/database"] == meta.name
    inline: |
      metadata:
        labels: {{ labels }}
      stringData:
        url: postgres://app:{{ generated.password }}@{{ meta.name }}.{{ meta.namespace }}.svc:5432/app
  service:
    apiVersion: v1
    kind: Service
    inline: |
      spec:
        clusterIP: None
        selector: {{ labels }}
        ports:
          - port: 5432
  server:
    apiVersion: apps/v1
    kind: StatefulSet
    after: [credentials]
    inline: |
      spec:
        serviceName: {{ meta.name }}
        selector:
          matchLabels: {{ labels }}
        template:
          metadata:
            labels: {{ labels }}
          spec:
            containers:
              - name: postgres
                image: {{ params.image }}
                env:
                  - {name: PGDATA, value: /data/postgres}
                  - {name: POSTGRES_USER, value: app}
                  - name: POSTGRES_PASSWORD
                    valueFrom:
                      secretKeyRef: {name: {{ meta.name }}-credentials, key: password}
                readinessProbe:
                  exec: {command: [pg_isready, --host, localhost]}
                volumeMounts:
                  - {name: data, mountPath: /data}
        volumeClaimTemplates:
          - metadata: {name: data}
            spec:
              accessModes: [ReadWriteOnce]
              resources:
                requests: {storage: {{ spec.storage }} }
status:
  secret: "{{ children.credentials.metadata.name | optional }}"
