# yaml-language-server: $schema=../.operule/rule.schema.json
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: website}

parent:
  apiVersion: example.com/v1
  kind: Website
  schema:
    spec:
      image: string | required=true
      replicas: integer | default=2 minimum=0
    status:
      available: integer

status:
  available: "{{ children.web.status.availableReplicas | default(0) }}"

children:
  web:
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
              - name: web
                image: {{ spec.image }}
