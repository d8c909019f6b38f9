# A preview that deletes itself when its time is up.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: preview}
parent:
  apiVersion: example.com/v1
  kind: Preview
  schema:
    spec:
      image: string | required=true
      lifetime: string | default=3d pattern="^([0-9]+[smhd])+$" description="Counted from creation"
    status:
      expiresAt: string
    columns:
      - {name: Expires, path: status.expiresAt}
let:
  expiry: "{{ meta.creationTimestamp | add_duration(spec.lifetime) }}"
  labels: {example.com/preview: "{{ meta.name }}"}
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        selector:
          matchLabels: {{ labels }}
        template:
          metadata:
            labels: {{ labels }}
          spec:
            containers:
              - {name: web, image: {{ spec.image }} }
  service:
    apiVersion: v1
    kind: Service
    inline: |
      spec:
        selector: {{ labels }}
        ports:
          - {port: 80, targetPort: 8080}
status:
  expiresAt: "{{ expiry }}"
deleteWhen: reached(expiry)
