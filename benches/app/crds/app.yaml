apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.bench.operule.dev
spec:
  group: bench.operule.dev
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [image, replicas, greeting]
              properties:
                image: {type: string}
                replicas: {type: integer, format: int32}
                greeting: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                available: {type: integer, format: int32}
