# The Flux scheduler across the pods of one Indexed Job. See docs/minicluster.md.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: minicluster}
parent: {apiVersion: flux-framework.org/v1alpha2, kind: MiniCluster}

let:
  containers: "{{ render('minicluster/roles.yaml.j2') or [] }}"
  faults: "{{ render('minicluster/faults.yaml.j2') or [] }}"
  headless: "{{ spec.network.headlessName or meta.name }}"
  viewName: "{{ spec.flux.container.name or 'flux-view' }}"
  viewPath: "{{ spec.flux.container.mountPath or '/mnt/flux' }}"
  ownLabels:
    namespace: "{{ meta.namespace }}"
    app: flux-operator
    app.kubernetes.io/name: "{{ meta.name }}"
  podLabels: "{{ merge(spec.pod.labels, ownLabels) }}"

  sizeIsEnough: "{{ spec.size and spec.size >= (spec.minSize or 0) }}"
  sizeIsInRange: "{{ sizeIsEnough and spec.size <= (spec.maxSize or spec.size) }}"
  # A Job that is yet to be adopted is not among the children, but a size that is out of range is corrected from it too.
  ownsNamedJob: "{{ meta.uid in inputs.namedJob.metadata.ownerReferences | map(attribute='uid') }}"
  jobSize: "{{ children.job.spec.parallelism or (inputs.namedJob.spec.parallelism if ownsNamedJob else 0) }}"
  # Flux cannot add ranks to a running instance, so their number is fixed at creation and limits every later size.
  ranks: "{{ status.maximumSize or spec.maxSize or jobSize or spec.size or 0 }}"
  largestSize: "{{ [ranks, spec.maxSize or ranks] | min }}"
  # A size that is too small is ignored, and one that is too large is cut to the limit.
  wantedSize: "{{ spec.size if sizeIsEnough else jobSize }}"
  size: "{{ [wantedSize, largestSize] | min }}"

  hostlist: "{{ render('minicluster/hostlist.j2') }}"
  # With bursting, the first rank may be in another cluster. Pod 0 is then one of its workers, and leads nobody.
  leadIsHere: "{{ hostlist.startswith((meta.name ~ '-0', meta.name ~ '-[0')) }}"
  leadsWorkers: "{{ leadIsHere and hostlist not in [meta.name ~ '-0', meta.name ~ '-[0]'] }}"

  # Ready means that all children have been made, and it then stays true.
  wasReady: "{{ (parent | condition('JobMiniClusterReady')).status == 'True' }}"
  ready: "{{ wasReady or (children.job is defined and not problem) }}"
  jobIsComplete: "{{ (children.job | condition('Complete')).status == 'True' }}"
  jobHasFailed: "{{ (children.job | condition('Failed')).status == 'True' }}"
  finished: "{{ jobIsComplete or jobHasFailed }}"
  # The lead is the pod of index 0. Workers may outlive it, and the Job with them.
  endedIndexes: "{{ render('minicluster/ended-indexes.yaml.j2') or [] }}"
  leadHasEnded: "{{ '0' in endedIndexes }}"
  # The Job never replaces a pod that it has counted as complete, however that pod came to end.
  leadHasCompleted: "{{ children.job.status.completedIndexes is matches('^0($|[,-])') }}"

  # A lead that fails after its broker has ended cannot be run again. It says so in its termination message.
  # That holds for one that is evicted then, too: its replacement would find no workers.
  brokerEndedFile: "{{ viewPath }}/flux-operator-broker-ended.txt"
  failurePrefix: The lead failed for good, with status
  runnerStatuses: >-
    {{ inputs.pods | jsonpath('$[*].status.containerStatuses[*]') | selectattr('name', 'eq', meta.name) | list }}
  leadFailures: >-
    {{ runnerStatuses | jsonpath('$..terminated.message') | select('startingwith', failurePrefix) | list }}

validate:
  - test: not faults
    message: "{{ faults[:10] | join('; ') }}"

inputs:
  namedJob:
    apiVersion: batch/v1
    kind: Job
    name: "{{ meta.name }}"
    when: not sizeIsInRange
  pods:
    apiVersion: v1
    kind: Pod
    when: children.job
    selector:
      hpa-selector: "{{ meta.name }}"
      batch.kubernetes.io/controller-uid: "{{ children.job.metadata.uid }}"
  failingJob:
    apiVersion: batch/v1
    kind: Job
    name: "{{ meta.name }}"
    when: leadFailures and not finished

# Only the size reaches a child that exists, and a child that the spec no longer asks for stays.
children:
  entrypoint:
    apiVersion: v1
    kind: ConfigMap
    name: "{{ meta.name }}-entrypoint"
    template: minicluster/entrypoint.yaml.j2
    update: never
    generate:
      - hook: curve-cert
        key: curve.cert
        hostname: "{{ meta.name }}-0"

  servicesPod:
    apiVersion: v1
    kind: Pod
    name: "{{ meta.name }}-services"
    template: minicluster/services-pod.yaml.j2
    when: spec.services
    ready: "true"
    update: never
    keep: unwanted

  service:
    apiVersion: v1
    kind: Service
    name: "{{ headless }}"
    template: minicluster/service.yaml.j2
    update: never
    keep: unwanted
    foreign: use

  job:
    apiVersion: batch/v1
    kind: Job
    template: minicluster/job.yaml.j2
    after: [entrypoint, service]
    ready: "true"
    update: never
    inPlace: [$.spec.parallelism, $.spec.completions]

  sidecarServices:
    apiVersion: v1
    kind: Service
    each: containers
    when: item.ports and not item.runFlux and item.name != headless
    name: "{{ item.name }}"
    template: minicluster/sidecar-service.yaml.j2
    update: never
    keep: unwanted
    foreign: use

patches:
  # A size that is out of range is corrected in the spec itself.
  size:
    target: parent
    when: children.job and not faults
    merge: {spec: {size: "{{ size }}"}}
  # The minimal Service finds the lead by this label.
  jobIndex:
    target: inputs.pods
    when: not item.metadata.labels['job-index']
    merge:
      metadata:
        labels:
          job-index: "{{ item.metadata.annotations['batch.kubernetes.io/job-completion-index'] }}"
  # A worker reads this annotation from a file. It then stops waiting for the lead, runs its post hook and ends.
  leadCompleted:
    target: inputs.pods
    when: leadHasCompleted and leadIsHere and item.status.phase not in ['Succeeded', 'Failed']
    merge: {metadata: {annotations: {minicluster.operule.dev/lead-completed: "true"}}}
  # With no retries left, the Job fails.
  failJob:
    target: inputs.failingJob
    merge:
      metadata: {annotations: {minicluster.operule.dev/failure: "{{ leadFailures[0] | trim }}"}}
      spec: {backoffLimit: 0}

status:
  size: "{{ jobSize }}"
  # It is fixed once the host list is written, which is in the entrypoint.
  maximumSize: "{{ ranks if children.entrypoint else status.maximumSize or 0 }}"
  selector: hpa-selector={{ meta.name }}
  jobid: "" # Always empty, as in the original.

conditions:
  JobRequested:
    - status: "{{ children.job is defined and not ready }}"
      message: JobRequested
  JobWaitingForResources: # Never true.
    - status: false
      message: JobWaitingForResources
  JobRunning:
    - status: "{{ children.job.status.active | bool }}"
      message: JobRunning
  JobMiniClusterReady:
    - status: "{{ ready }}"
      message: JobMiniClusterReady
  JobFinished:
    - status: "{{ finished }}"
      message: JobFinished
  Stalled: # Absent until the first problem.
    - when: problem
      status: true
      reason: "{{ 'InvalidSpec' if faults else 'ChildNotWritten' }}"
      message: "{{ problem }}"
    - when: parent | condition('Stalled')
      status: false
      reason: Resolved

deleteWhen: spec.cleanup and (finished or leadHasEnded)
