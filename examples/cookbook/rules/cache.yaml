# A Helm chart as a kind. The chart would make up a new password at each render, so it is given one.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: cache}

parent:
  apiVersion: example.com/v1
  kind: Cache
  schema:
    spec:
      memory: string | pattern="^[0-9]+[mg]b$"

children:
  login:
    apiVersion: v1
    kind: Secret
    name: "{{ meta.name }}-generated"
    generate:
      - {hook: password, key: password}
  release:
    chart: cache
    after: [login]
    values:
      <<: "{{ spec }}"
      password: "{{ children.login.data.password | b64decode }}"
    kinds: [apps/v1/Deployment, v1/Secret, v1/Service]
