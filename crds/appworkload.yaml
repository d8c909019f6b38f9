# The two kinds of today's Korifi that a runner serves. A cluster with Korifi in it has them already.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appworkloads.korifi.cloudfoundry.org
spec:
  group: korifi.cloudfoundry.org
  names: {kind: AppWorkload, listKind: AppWorkloadList, plural: appworkloads, singular: appworkload}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: One running process of a Cloud Foundry app.
          properties:
            apiVersion: &string {type: string}
            kind: *string
            metadata: {type: object}
            spec:
              type: object
              required: [GUID, appGUID, image, instances, processType, runnerName, version]
              properties:
                runnerName: {type: string, description: The runner that should run this workload.}
                GUID: {type: string, description: "The process's id, which its successive workloads share."}
                appGUID: {type: string, description: The app's id.}
                version: {type: string, description: The app's revision.}
                processType: {type: string, description: "Such as web or worker."}
                instances: {type: integer, format: int32, default: 1, description: How many pods to run.}
                image: *string
                command: {type: array, items: *string}
                ports:
                  type: array
                  items: &int32 {type: integer, format: int32}
                services:
                  type: array
                  description: Secrets to mount, each at /bindings/NAME.
                  items:
                    type: object
                    required: [guid, name, secret]
                    properties: {guid: *string, name: *string, secret: *string}
                imagePullSecrets:
                  type: array
                  items:
                    type: object
                    x-kubernetes-map-type: atomic
                    properties:
                      name: &blank {type: string, default: ""}
                resources:
                  type: object
                  properties:
                    limits: &quantities
                      type: object
                      additionalProperties: &quantity
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                    requests: *quantities
                    claims:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items: {type: object, required: [name], properties: {name: *string, request: *string}}
                env:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: *string
                      value: *string
                      valueFrom:
                        type: object
                        properties:
                          configMapKeyRef: &keyRef
                            type: object
                            x-kubernetes-map-type: atomic
                            required: [key]
                            properties: {key: *string, name: *blank, optional: {type: boolean}}
                          secretKeyRef: *keyRef
                          fieldRef:
                            type: object
                            x-kubernetes-map-type: atomic
                            required: [fieldPath]
                            properties: {apiVersion: *string, fieldPath: *string}
                          fileKeyRef:
                            type: object
                            x-kubernetes-map-type: atomic
                            required: [key, path, volumeName]
                            properties:
                              key: *string
                              path: *string
                              volumeName: *string
                              optional: {type: boolean, default: false}
                          resourceFieldRef:
                            type: object
                            x-kubernetes-map-type: atomic
                            required: [resource]
                            properties: {containerName: *string, divisor: *quantity, resource: *string}
                startupProbe: &probe
                  type: object
                  properties:
                    exec:
                      type: object
                      properties:
                        command: {type: array, items: *string, x-kubernetes-list-type: atomic}
                    grpc: {type: object, required: [port], properties: {port: *int32, service: *blank}}
                    tcpSocket:
                      type: object
                      required: [port]
                      properties:
                        host: *string
                        port: &port {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                    httpGet:
                      type: object
                      required: [port]
                      properties:
                        host: *string
                        port: *port
                        path: *string
                        scheme: *string
                        httpHeaders:
                          type: array
                          x-kubernetes-list-type: atomic
                          items: {type: object, required: [name, value], properties: {name: *string, value: *string}}
                    initialDelaySeconds: *int32
                    periodSeconds: *int32
                    timeoutSeconds: *int32
                    successThreshold: *int32
                    failureThreshold: *int32
                    terminationGracePeriodSeconds: &int64 {type: integer, format: int64}
                livenessProbe: *probe
                readinessProbe: *probe
            status:
              type: object
              properties:
                observedGeneration: *int64
                actualInstances:
                  type: integer
                  format: int32
                  description: Ready pods or, during deletion, remaining pods.
                instancesStatus:
                  type: object
                  description: Each pod's state, by its index.
                  additionalProperties:
                    type: object
                    required: [state]
                    properties:
                      state: {type: string, enum: [DOWN, CRASHED, STARTING, RUNNING]}
                      timestamp: {type: string, format: date-time}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$'
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runnerinfos.korifi.cloudfoundry.org
spec:
  group: korifi.cloudfoundry.org
  names: {kind: RunnerInfo, listKind: RunnerInfoList, plural: runnerinfos, singular: runnerinfo}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: Where a runner tells Korifi what it can do.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [runnerName]
              properties:
                runnerName: {type: string}
            status:
              type: object
              required: [capabilities]
              properties:
                observedGeneration: {type: integer, format: int64}
                capabilities:
                  type: object
                  properties:
                    rollingDeploy: {type: boolean}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$'
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason:
                        type: string
                        minLength: 1
                        maxLength: 1024
                        pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
