apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: miniclusters.flux-framework.org
spec:
  group: flux-framework.org
  names: {kind: MiniCluster, listKind: MiniClusterList, plural: miniclusters, singular: minicluster}
  scope: Namespaced
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}
      schema:
        openAPIV3Schema:
          description: A Flux instance across the pods of one Indexed Job.
          type: object
          properties:
            apiVersion: &string {type: string}
            kind: *string
            metadata: {type: object}
            spec:
              type: object
              required: [containers]
              properties:
                size: {type: integer, format: int32, default: 1, description: How many pods run.}
                minSize: {type: integer, format: int32, description: Brokers needed to start; the lowest size.}
                maxSize: {type: integer, format: int32, description: "Ranks in the host list, fixed at creation; the highest size."}
                tasks: {type: integer, format: int32, default: 1, description: Tasks of the submitted job; 0 asks for nodes only.}
                deadlineSeconds: {type: integer, format: int64, default: 31500000, description: The Job's time limit.}
                backoffLimit: {type: integer, format: int32, description: The Job's retries; 100 if absent or 0.}
                interactive: {type: boolean, default: false, description: Keeps Flux up with no workload.}
                cleanup: {type: boolean, default: false, description: Deletes this MiniCluster once its lead has ended.}
                shareProcessNamespace: &boolean {type: boolean}
                jobLabels: &map {type: object, additionalProperties: *string}
                containers:
                  description: The containers of the Job's pods. One runs Flux; the others are sidecars.
                  type: array
                  x-kubernetes-list-type: atomic
                  items: &container
                    type: object
                    properties:
                      name: {type: string, description: Required except for the container that runs Flux.}
                      image: {type: string, default: "ghcr.io/rse-ops/accounting:app-latest"}
                      imagePullPolicy: *string
                      imagePullSecret: *string
                      pullAlways: &off {type: boolean, default: false}
                      runFlux: {type: boolean, description: Marks the container that runs the broker; implied for a lone one.}
                      command: {type: string, description: "The workload, split into words. In a sidecar, shell text."}
                      launcher: {type: boolean, description: The command submits its own jobs.}
                      batch: {type: boolean, description: Each line of the command is one job.}
                      batchRaw: {type: boolean, description: "With batch, the command is the batch script."}
                      logs: {type: string, description: Directory for the output of batch jobs; /tmp/fluxout if absent.}
                      noWrapEntrypoint: {type: boolean, description: A sidecar runs its image's own entrypoint.}
                      workingDir: *string
                      environment: *map
                      ports: {type: array, x-kubernetes-list-type: atomic, items: &int32 {type: integer, format: int32}}
                      secrets:
                        description: Environment variables taken from Secrets.
                        type: object
                        additionalProperties: {type: object, required: [key, name], properties: {key: *string, name: *string}}
                      commands:
                        description: Shell text that becomes part of the entrypoint.
                        type: object
                        properties:
                          init: {type: string, description: Runs before Flux is set up.}
                          pre: {type: string, description: Runs on every pod before its broker starts.}
                          brokerPre: {type: string, description: Runs on the lead after pre.}
                          workerPre: {type: string, description: Runs on each worker after pre.}
                          servicePre: {type: string, description: Runs in a sidecar before it waits for the broker.}
                          post: {type: string, description: Runs last.}
                          prefix: {type: string, description: Stands before what the lead's broker runs.}
                          script: {type: string, description: A bash script to run in place of command.}
                      lifeCycle:
                        description: Programs to run, without arguments.
                        type: object
                        properties: {postStartExec: *string, preStopExec: *string}
                      volumes:
                        description: Volumes by name. One with no source is an emptyDir.
                        type: object
                        additionalProperties:
                          type: object
                          properties:
                            path: {type: string, description: Where it is mounted; /dev/shm for an emptyDir without one.}
                            readOnly: *off
                            csiDriver: *string
                            csiDriverAttributes: *map
                            secretName: *string
                            emptyDir: *off
                            emptyDirMedium: *string
                            emptyDirSizeLimit: *string
                            hostPath: *string
                            configMapName: *string
                            items: *map
                            claimName: *string
                      resources: &resources
                        type: object
                        properties:
                          limits: &quantities
                            type: object
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              anyOf: [{type: integer}, {type: string}]
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          requests: *quantities
                      securityContext: &securityContext
                        type: object
                        properties:
                          allowPrivilegeEscalation: *boolean
                          capabilities: {type: object, properties: {add: &strings {type: array, items: *string}, drop: *strings}}
                          privileged: *boolean
                          procMount: *string
                          readOnlyRootFilesystem: *boolean
                          runAsGroup: &int64 {type: integer, format: int64}
                          runAsNonRoot: *boolean
                          runAsUser: *int64
                          seLinuxOptions: &seLinux
                            type: object
                            properties: {level: *string, role: *string, type: *string, user: *string}
                          seccompProfile: &seccomp
                            type: object
                            required: [type]
                            properties: {localhostProfile: *string, type: *string}
                          windowsOptions: &windows
                            type: object
                            properties:
                              gmsaCredentialSpec: *string
                              gmsaCredentialSpecName: *string
                              hostProcess: *boolean
                              runAsUserName: *string
                services:
                  description: The containers of one further Pod, which runs no Flux.
                  type: array
                  x-kubernetes-list-type: atomic
                  items: *container
                archive:
                  type: object
                  properties:
                    path: {type: string, description: A content archive that is restored if it exists.}
                network:
                  type: object
                  properties:
                    headlessName: {type: string, description: The main Service and the pods' subdomain; this object's name if absent.}
                    disableAffinity: {type: boolean, description: Drops the preference for one zone and separate nodes.}
                logging:
                  type: object
                  properties: {quiet: *off, strict: *off, debug: *off, zeromq: *off, timed: *off}
                pod:
                  type: object
                  properties:
                    labels: *map
                    annotations: *map
                    nodeSelector: *map
                    nodeAffinity: {type: object, additionalProperties: *strings, description: Allowed values by node label.}
                    restartPolicy: *string
                    serviceAccountName: *string
                    automountServiceAccountToken: *boolean
                    runtimeClassName: *string
                    schedulerName: *string
                    dnsPolicy: *string
                    hostIPC: *boolean
                    hostPID: *boolean
                    resources: {<<: *quantities, description: "The pods' overhead, which must equal their RuntimeClass's."}
                    tolerations:
                      type: array
                      x-kubernetes-list-type: atomic
                      items: {type: object, properties: {key: *string, operator: *string, value: *string, effect: *string}}
                    securityContext:
                      type: object
                      properties:
                        fsGroup: *int64
                        fsGroupChangePolicy: *string
                        runAsGroup: *int64
                        runAsNonRoot: *boolean
                        runAsUser: *int64
                        seLinuxOptions: *seLinux
                        seccompProfile: *seccomp
                        supplementalGroups: {type: array, items: *int64}
                        sysctls:
                          type: array
                          items: {type: object, required: [name, value], properties: {name: *string, value: *string}}
                        windowsOptions: *windows
                flux:
                  type: object
                  properties:
                    container:
                      description: The init container, which copies Flux to a shared volume.
                      type: object
                      properties:
                        name: {type: string, default: flux-view}
                        image: {type: string, default: "ghcr.io/converged-computing/flux-view-ubuntu:tag-noble"}
                        imagePullSecret: *string
                        pullAlways: *off
                        mountPath: {type: string, default: /mnt/flux}
                        disable: {type: boolean, default: false, description: The application's image has its own Flux.}
                        pythonPath: *string
                        workingDir: *string
                        resources: *resources
                        securityContext: *securityContext
                    connectTimeout: {type: string, default: 5s}
                    logLevel: {type: integer, format: int32, default: 6}
                    topology: *string
                    submitCommand: {type: string, description: Words that replace `flux submit`.}
                    optionFlags: {type: string, description: Further words for the submit or batch command.}
                    wrap: {type: string, description: The value of `flux start --wrap` on the lead.}
                    minimalService: {type: boolean, description: The main Service exposes only the lead.}
                    disableSocket: {type: boolean, description: Leaves out the broker's local-uri option.}
                    noWaitSocket: {type: boolean, description: Sidecars start without waiting for the broker.}
                    completeWorkers: {type: boolean, description: A worker whose broker fails ends and does not retry.}
                    environment: {<<: *map, description: Variables exported by flux-view.sh.}
                    curveCert: {type: string, description: Replaces the generated certificate.}
                    brokerConfig: {type: string, description: Replaces the generated broker.toml.}
                    arch: &ignored {type: string, description: Ignored.}
                    mungeSecret: *ignored
                    scheduler:
                      type: object
                      properties: {simple: *boolean, queuePolicy: *string}
                    bursting:
                      description: Ranks that run outside this MiniCluster.
                      type: object
                      properties:
                        hostlist: {type: string, description: Replaces the generated host list.}
                        clusters:
                          type: array
                          x-kubernetes-list-type: atomic
                          items: {type: object, properties: {name: *string, size: *int32}}
                        leadBroker:
                          type: object
                          required: [address, name, size]
                          properties:
                            address: *string
                            name: *string
                            size: *int32
                            port: {type: integer, format: int32, default: 8050}
            status:
              type: object
              required: [jobid, maximumSize, selector, size]
              properties:
                size: {type: integer, format: int32, description: The Job's parallelism.}
                maximumSize: {type: integer, format: int32, description: Ranks in the host list.}
                selector: {type: string, description: Selects the Job's pods.}
                jobid: {type: string, description: Always empty.}
                conditions:
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type:
                        type: string
                        maxLength: 316
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024, pattern: "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
