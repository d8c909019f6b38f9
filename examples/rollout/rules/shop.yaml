apiVersion: operule.dev/v1
kind: Rule
metadata: {name: shop}
parent:
  apiVersion: example.com/v1
  kind: Shop
  schema:
    spec: {currency: string | default=EUR}
params:
  image:
    default: shop:1
rollout:
  steps:
    - {selector: {ring: canary}, soak: 5s}
    - {upTo: 60%, soak: 5s}
  maxUnavailable: 1
  deadline: 2m
conditions: {Ready: auto}
children:
  server:
    apiVersion: v1
    kind: Pod
    update: recreate
    inline: |
      metadata:
        annotations:
          # The simulated node runs nothing, so this stands in for an image that crashes.
          sandbox.operule.dev/exit-code: {{ "1" if "typo" in params.image }}
      spec:
        containers:
          - name: shop
            image: {{ params.image }}
            env: [{name: CURRENCY, value: {{ spec.currency }} }]
