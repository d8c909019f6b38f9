# A VirtualDC gets one single-use runner Pod and one Service in a shared namespace, and reports the runner's jobs.
# See docs/virtualdc.md.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: virtualdc}
parent: {apiVersion: nyamber.cybozu.io/v1beta1, kind: VirtualDC}
finalizer: nyamber.cybozu.io/finalizer

params:
  podNamespace:
    description: The namespace of every runner Pod and Service.
    default: nyamber-runner
  templateNamespace:
    description: The namespace of the ConfigMap nyamber-pod-template.
    default: nyamber
  pollInterval:
    description: How often each runner is asked about its jobs.
    default: 10s
  applyResources:
    description: Let spec.resources replace the runner container's resources.
    default: false # The original accepts that field and ignores it.

let:
  ownerLabels:
    nyamber.cybozu.io/owner-namespace: "{{ meta.namespace }}"
    nyamber.cybozu.io/owner: "{{ meta.name }}"

  # The original's words, which it uses whoever has the name.
  nameIsTaken: Resource with same name already exists in another namespace
  templateIsMissing: ConfigMap "{{ params.templateNamespace }}/nyamber-pod-template" not found

  # The administrator's Pod manifest.
  manifestText: "{{ (inputs.template | required(templateIsMissing)).data['pod-template'] | default('') }}"
  manifest: "{{ manifestText | from_yaml | known_fields('v1', 'Pod', lenient=true) }}"

  # The status remembers that the Pod was made, so that its jobs never run twice.
  podWasCreated: "{{ (status | condition('PodCreated')).status == 'True' }}"
  podCreation: "{{ 'over' if podWasCreated or deleting else outcome.pod.state }}"
  # As in the original, nothing else is made or reported while the Pod cannot be made.
  underway: "{{ not deleting and podCreation not in ['invalid', 'failed', 'waiting'] }}"
  podIsScheduled: "{{ (children.pod | condition('PodScheduled')).status == 'True' }}"
  podIsReady: "{{ (children.pod | condition('Ready')).status == 'True' }}"

  # The runner's reply counts only if each of its jobs has a name and a known status.
  jobs: "{{ inputs.runner.jobs if inputs.runner.jobs is sequence else [] }}"
  jobStatuses: [Pending, Running, Failed, Completed]
  soundJobs: "{{ jobs | selectattr('name', 'string') | selectattr('status', 'in', jobStatuses) | list }}"
  replyIsGood: "{{ jobs and soundJobs == jobs }}"
  unfinishedJob: "{{ jobs | rejectattr('status', 'eq', 'Completed') | first }}"

validate:
  - test: podWasCreated or manifest.spec.containers
    message: pod.Spec.Containers are empty

inputs:
  template:
    apiVersion: v1
    kind: ConfigMap
    name: nyamber-pod-template
    namespace: "{{ params.templateNamespace }}"
  runner:
    when: children.pod and children.service and not deleting
    http: "http://{{ meta.name }}.{{ params.podNamespace }}/status"
    every: "{{ params.pollInterval }}"
    timeout: 5s

children:
  pod:
    apiVersion: v1
    kind: Pod
    namespace: "{{ params.podNamespace }}"
    template: virtualdc/pod.yaml.j2
    createWhen: not podWasCreated
    update: never
    # An owner reference cannot cross namespaces, so the original marks its objects with this label.
    adopt: &labelled live.metadata.labels["nyamber.cybozu.io/owner-namespace"] == meta.namespace

  service:
    apiVersion: v1
    kind: Service
    namespace: "{{ params.podNamespace }}"
    template: virtualdc/service.yaml.j2
    createWhen: underway
    update: never
    adopt: *labelled

# In each list the first case that matches wins. With no match, or a case without `status`, the condition stays as it is.
conditions:
  PodCreated:
    - when: problem and podCreation in ["waiting", "invalid"]
      status: false
      reason: TemplateError
      message: "{{ problem }}"
    - when: podCreation == "failed"
      status: false
      reason: Failed
      message: "{{ outcome.pod.message }}"
    - when: podCreation == "conflict"
      status: false
      reason: Conflict
      message: "{{ nameIsTaken }}"
    - when: underway and children.pod
      status: true
      reason: OK

  PodAvailable:
    - when: not underway
    - when: outcome.pod.state == "conflict"
      status: false
      reason: NotAvailable
      message: "{{ nameIsTaken }}"
    - when: not children.pod
      status: false
      reason: NotExists
      message: Pod "{{ meta.name }}" not found
    - when: not podIsScheduled
      status: false
      reason: NotScheduled
    - when: not podIsReady
      status: false
      reason: NotAvailable
    - status: true
      reason: OK

  ServiceCreated:
    - when: not underway
    - when: outcome.service.state == "failed"
      status: false
      reason: Failed
      message: "{{ outcome.service.message }}"
    - when: outcome.service.state == "conflict"
      status: false
      reason: Conflict
      message: "{{ nameIsTaken }}"
    - when: children.service
      status: true
      reason: OK

  PodJobCompleted:
    - when: replyIsGood and unfinishedJob
      status: false
      reason: "{{ unfinishedJob.status }}"
      message: "{{ unfinishedJob.name }}"
    - when: replyIsGood
      status: true
      reason: OK
