apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualdcs.nyamber.cybozu.io
spec:
  group: nyamber.cybozu.io
  scope: Namespaced
  names: {kind: VirtualDC, listKind: VirtualDCList, plural: virtualdcs, singular: virtualdc, shortNames: [vdc]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: PODAVAILABLE, type: string, jsonPath: ".status.conditions[?(@.type=='PodAvailable')].status"}
        - {name: JOBSTATUS, type: string, jsonPath: ".status.conditions[?(@.type=='PodJobCompleted')].reason"}
        - {name: JOBNAME, type: string, jsonPath: ".status.conditions[?(@.type=='PodJobCompleted')].message"}
      schema:
        openAPIV3Schema:
          description: One run of a virtual data center in a runner Pod. Its name must be unique in the cluster.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What to run. It cannot be changed.
              type: object
              # The API server compares with the old value only where both exist, hence the two defaults.
              default: {resources: {}}
              x-kubernetes-validations:
                - fieldPath: .necoBranch
                  reason: FieldValueForbidden
                  message: the field is immutable
                  rule: >-
                    has(self.necoBranch) && has(oldSelf.necoBranch) ? self.necoBranch == oldSelf.necoBranch :
                    (!has(self.necoBranch) || size(self.necoBranch) == 0) &&
                    (!has(oldSelf.necoBranch) || size(oldSelf.necoBranch) == 0)
                - fieldPath: .necoAppsBranch
                  reason: FieldValueForbidden
                  message: the field is immutable
                  rule: >-
                    has(self.necoAppsBranch) && has(oldSelf.necoAppsBranch) ?
                    self.necoAppsBranch == oldSelf.necoAppsBranch :
                    (!has(self.necoAppsBranch) || size(self.necoAppsBranch) == 0) &&
                    (!has(oldSelf.necoAppsBranch) || size(oldSelf.necoAppsBranch) == 0)
                - fieldPath: .command
                  reason: FieldValueForbidden
                  message: the field is immutable
                  rule: >-
                    has(self.command) && has(oldSelf.command) ? self.command == oldSelf.command :
                    (!has(self.command) || size(self.command) == 0) &&
                    (!has(oldSelf.command) || size(oldSelf.command) == 0)
                - fieldPath: .skipNecoApps
                  reason: FieldValueForbidden
                  message: the field is immutable
                  rule: >-
                    (has(self.skipNecoApps) && self.skipNecoApps) == (has(oldSelf.skipNecoApps) && oldSelf.skipNecoApps)
              properties:
                necoBranch: {type: string, description: The runner's NECO_BRANCH. Empty means main.}
                necoAppsBranch: {type: string, description: The runner's NECO_APPS_BRANCH. Empty means main.}
                skipNecoApps: {type: boolean, description: Leaves out the job neco_apps_bootstrap.}
                command:
                  description: The words of a last job. None may hold a colon or a space.
                  type: array
                  items: {type: string}
                resources:
                  description: For the runner container. Ignored unless the operator's applyResources is set.
                  type: object
                  default: {}
                  # Quantities compare by value, since the original stored 1024Mi as 1Gi, and 1 as "1".
                  # The API server's estimate of the cost refuses the shorter quantity(string(...)).
                  x-kubernetes-validations:
                    - reason: FieldValueForbidden
                      message: the field is immutable
                      rule: >-
                        has(self.limits) && has(oldSelf.limits) ?
                        size(self.limits) == size(oldSelf.limits) && self.limits.all(name, name in oldSelf.limits &&
                        (type(self.limits[name]) == int ? quantity('0').add(self.limits[name]) : quantity(self.limits[name]))
                        .compareTo(type(oldSelf.limits[name]) == int ?
                        quantity('0').add(oldSelf.limits[name]) : quantity(oldSelf.limits[name])) == 0) :
                        (!has(self.limits) || size(self.limits) == 0) && (!has(oldSelf.limits) || size(oldSelf.limits) == 0)
                    - reason: FieldValueForbidden
                      message: the field is immutable
                      rule: >-
                        has(self.requests) && has(oldSelf.requests) ?
                        size(self.requests) == size(oldSelf.requests) && self.requests.all(name, name in oldSelf.requests &&
                        (type(self.requests[name]) == int ? quantity('0').add(self.requests[name]) : quantity(self.requests[name]))
                        .compareTo(type(oldSelf.requests[name]) == int ?
                        quantity('0').add(oldSelf.requests[name]) : quantity(oldSelf.requests[name])) == 0) :
                        (!has(self.requests) || size(self.requests) == 0) && (!has(oldSelf.requests) || size(oldSelf.requests) == 0)
                    - reason: FieldValueForbidden
                      message: the field is immutable
                      rule: >-
                        has(self.claims) && has(oldSelf.claims) ? self.claims == oldSelf.claims :
                        (!has(self.claims) || size(self.claims) == 0) && (!has(oldSelf.claims) || size(oldSelf.claims) == 0)
                  properties:
                    limits: &quantities
                      type: object
                      maxProperties: 12 # The rules above are refused as too costly without a bound.
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                    requests: *quantities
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
              properties:
                conditions:
                  description: PodCreated, PodAvailable, ServiceCreated and PodJobCompleted.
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
