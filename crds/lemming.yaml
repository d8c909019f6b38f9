apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: lemmings.lemming.openconfig.net
spec:
  group: lemming.openconfig.net
  scope: Namespaced
  names: {kind: Lemming, listKind: LemmingList, plural: lemmings, singular: lemming}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: One simulated network device.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                image: {type: string, description: The device's image.}
                command: {type: string, description: One word to run in place of the image's entry point.}
                args:
                  type: array
                  description: The device's first arguments.
                  items: {type: string}
                initImage: {type: string, description: The image that waits for the network interfaces.}
                interfaceCount: {type: integer, description: How many interfaces to wait for.}
                initSleep: {type: integer, description: How long to pause once they are there.}
                configPath: {type: string, description: Ignored.}
                configFile: {type: string, description: Ignored.}
                ports:
                  type: object
                  description: The Service's ports by name. Without any there is no Service.
                  additionalProperties:
                    type: object
                    required: [innerPort, outerPort]
                    properties:
                      innerPort: {type: integer, format: int32, description: Where the device listens.}
                      outerPort: {type: integer, format: int32, description: Where the Service listens.}
                tls:
                  type: object
                  description: Serves TLS with the Secret NAME-tls, if there is one.
                  properties:
                    selfSigned:
                      type: object
                      description: Generates that Secret when it is missing.
                      required: [commonName, keySize]
                      properties:
                        commonName: {type: string, description: The host name or IP address to certify.}
                        keySize: {type: integer, description: Ignored. Keys have 2048 bits.}
                env:
                  type: array
                  description: The device's environment, as in a container.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      value: {type: string}
                      valueFrom:
                        type: object
                        properties:
                          configMapKeyRef: &keyRef
                            type: object
                            required: [key]
                            properties:
                              name: {type: string}
                              key: {type: string}
                              optional: {type: boolean}
                          secretKeyRef: *keyRef
                          fieldRef:
                            type: object
                            required: [fieldPath]
                            properties:
                              apiVersion: {type: string}
                              fieldPath: {type: string}
                          resourceFieldRef:
                            type: object
                            required: [resource]
                            properties:
                              containerName: {type: string}
                              resource: {type: string}
                              divisor: &quantity
                                x-kubernetes-int-or-string: true
                                anyOf: [{type: integer}, {type: string}]
                                pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+\.?[0-9]*|\.[0-9]+))?$'
                resources:
                  type: object
                  description: The device's resources, as in a container.
                  properties:
                    limits: {type: object, additionalProperties: *quantity}
                    requests: {type: object, additionalProperties: *quantity}
                    claims:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
            status:
              type: object
              required: [phase, message]
              properties:
                phase: {type: string, description: "Running or Failed, as the Pod is; otherwise Unknown."}
                message: {type: string, description: "What went wrong, or else the Pod's own message."}
