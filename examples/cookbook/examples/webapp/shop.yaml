apiVersion: v1
kind: ConfigMap
metadata: {name: shop-settings}
data: {CURRENCY: EUR}
---
apiVersion: example.com/v1
kind: WebApp
metadata: {name: shop}
spec:
  image: registry.example.com/shop
  version: "1.0"
  configMap: shop-settings
  migration:
    command: [shop, migrate]
    # Nothing runs under `operule dev`; this tells its simulated node that the pod succeeds.
    podAnnotations: {sandbox.operule.dev/exit-code: "0"}
