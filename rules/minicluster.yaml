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
  podLabels: "{{ merge(spec.pod.labels, {'namespace': meta.namespace, 'app': 'flux-operator', 'app.kubernetes.io/name': meta.name}) }}"
  # Flux cannot add ranks to a running instance, so their number is fixed at creation and limits every later size.
  ranks: "{{ status.maximumSize or spec.maxSize or jobSize or spec.size or 0 }}"
  jobSize: "{{ children.job.spec.parallelism or 0 }}"
  size: "{{ [spec.size if spec.size and spec.size >= (spec.minSize or 0) else jobSize, ranks, spec.maxSize or ranks] | min }}"
  ready: "{{ (parent | condition('JobMiniClusterReady')).status == 'True' or (children.job is defined and not problem) }}"
  finished: "{{ 'True' in [(children.job | condition('Complete')).status, (children.job | condition('Failed')).status] }}"

validate:
  - {test: not faults, message: "{{ faults[:10] | join('; ') }}"}

inputs:
  pods:
    apiVersion: v1
    kind: Pod
    when: children.job
    selector: {hpa-selector: "{{ meta.name }}", batch.kubernetes.io/controller-uid: "{{ children.job.metadata.uid }}"}

children:
  entrypoint:
    apiVersion: v1
    kind: ConfigMap
    name: "{{ meta.name }}-entrypoint"
    template: minicluster/entrypoint.yaml.j2
    update: never
    generate: [{hook: curve-cert, key: curve.cert, hostname: "{{ meta.name }}-0"}]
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
  size:
    target: parent
    when: children.job and not faults
    merge: {spec: {size: "{{ size }}"}}
  jobIndex:
    target: inputs.pods
    when: not item.metadata.labels['job-index']
    merge: {metadata: {labels: {job-index: "{{ item.metadata.annotations['batch.kubernetes.io/job-completion-index'] }}"}}}

status:
  size: "{{ jobSize }}"
  maximumSize: "{{ ranks if children.entrypoint else status.maximumSize or 0 }}"
  selector: hpa-selector={{ meta.name }}
  jobid: ""

conditions:
  JobRequested: [{status: "{{ children.job is defined and not ready }}", message: JobRequested}]
  JobWaitingForResources: [{status: false, message: JobWaitingForResources}]
  JobRunning: [{status: "{{ children.job.status.active | bool }}", message: JobRunning}]
  JobMiniClusterReady: [{status: "{{ ready }}", message: JobMiniClusterReady}]
  JobFinished: [{status: "{{ finished }}", message: JobFinished}]
  Stalled:
    - {when: problem, status: true, reason: "{{ 'InvalidSpec' if faults else 'ChildNotWritten' }}", message: "{{ problem }}"}
    - {when: "parent | condition('Stalled')", status: false, reason: Resolved}

deleteWhen: >-
  spec.cleanup and (finished or inputs.pods | selectattr('status.phase', 'in', ['Succeeded', 'Failed']) | list
    | jsonpath("$[?@.metadata.annotations['batch.kubernetes.io/job-completion-index'] == '0']"))
