apiVersion: operule.dev/v1
kind: Rule
metadata: {name: shop}
parent:
  apiVersion: example.com/v1
  kind: Shop
  schema:
    spec: {currency: string | default=EUR}
params:
  edition: {default: one}
  image: {default: "localhost/busybox:1"}
inputs:
  # It takes the image's resolver and its CA certificates.
  greeting: {http: "http://greeter.test.:8000/greeting.json", every: 5s}
children:
  server:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      metadata: {labels: {shop: {{ meta.name }} }}
      spec:
        selector: {matchLabels: {shop: {{ meta.name }} }}
        template:
          metadata: {labels: {shop: {{ meta.name }} }}
          spec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: shop
                image: {{ params.image }}
                command: [sh, -c, 'echo "$@"; exec sleep 86400', shop]
                args:
                  - {{ inputs.greeting }}
                  - {{ params.edition }}
