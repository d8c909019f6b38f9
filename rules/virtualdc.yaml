# A VirtualDC gets one single-use runner Pod and one Service in a shared namespace, and reports the runner's jobs.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: virtualdc}
parent: {apiVersion: nyamber.cybozu.io/v1beta1, kind: VirtualDC}
finalizer: nyamber.cybozu.io/finalizer

params:
  podNamespace: {default: nyamber-runner, description: The namespace of every runner Pod and Service.}
  templateNamespace: {default: nyamber, description: The namespace of the ConfigMap nyamber-pod-template.}
  pollInterval: {default: 10s, description: How often each runner is asked about its jobs.}
  applyResources: {default: false, description: Let spec.resources replace the runner container's resources.}

let:
  ownerLabels:
    nyamber.cybozu.io/owner-namespace: "{{ meta.namespace }}"
    nyamber.cybozu.io/owner: "{{ meta.name }}"
  taken: Resource with same name already exists in another namespace
  manifest: >-
    {{ (inputs.template | required('ConfigMap "' ~ params.templateNamespace ~ '/nyamber-pod-template" not found'))
    .data["pod-template"] | default("") | from_yaml | known_fields("v1", "Pod") }}
  # The status remembers that the Pod was made, so that its jobs never run twice.
  podWasCreated: "{{ (status | condition('PodCreated')).status == 'True' }}"
  podCreation: "{{ 'over' if podWasCreated or deleting else outcome.pod.state }}"
  underway: "{{ not deleting and podCreation not in ['invalid', 'failed', 'waiting'] }}"
  jobs: "{{ inputs.runner.jobs if inputs.runner.jobs is sequence else [] }}"
  soundJobs: >-
    {{ jobs | selectattr("name", "string") | selectattr("status", "in", ["Pending", "Running", "Failed", "Completed"]) | list }}
  replyIsGood: "{{ jobs and soundJobs == jobs }}"
  openJob: "{{ jobs | rejectattr('status', 'eq', 'Completed') | first }}"

validate:
  - {test: podWasCreated or manifest.spec.containers, message: pod.Spec.Containers are empty}

inputs:
  template: {apiVersion: v1, kind: ConfigMap, name: nyamber-pod-template, namespace: "{{ params.templateNamespace }}"}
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
    adopt: &labelled live.metadata.labels["nyamber.cybozu.io/owner-namespace"] == meta.namespace
  service:
    apiVersion: v1
    kind: Service
    namespace: "{{ params.podNamespace }}"
    template: virtualdc/service.yaml.j2
    createWhen: underway
    update: never
    adopt: *labelled

conditions:
  PodCreated:
    - {when: "problem and podCreation in ['waiting', 'invalid']", status: false, reason: TemplateError, message: "{{ problem }}"}
    - {when: podCreation == "failed", status: false, reason: Failed, message: "{{ outcome.pod.message }}"}
    - {when: podCreation == "conflict", status: false, reason: Conflict, message: "{{ taken }}"}
    - {when: underway and children.pod, status: true, reason: OK}
  PodAvailable:
    - {when: not underway} # Stays as it is.
    - {when: outcome.pod.state == "conflict", status: false, reason: NotAvailable, message: "{{ taken }}"}
    - {when: not children.pod, status: false, reason: NotExists, message: 'Pod "{{ meta.name }}" not found'}
    - {when: (children.pod | condition("PodScheduled")).status != "True", status: false, reason: NotScheduled}
    - {when: (children.pod | condition("Ready")).status != "True", status: false, reason: NotAvailable}
    - {status: true, reason: OK}
  ServiceCreated:
    - {when: not underway}
    - {when: outcome.service.state == "failed", status: false, reason: Failed, message: "{{ outcome.service.message }}"}
    - {when: outcome.service.state == "conflict", status: false, reason: Conflict, message: "{{ taken }}"}
    - {when: children.service, status: true, reason: OK}
  PodJobCompleted:
    - {when: replyIsGood and openJob, status: false, reason: "{{ openJob.status }}", message: "{{ openJob.name }}"}
    - {when: replyIsGood, status: true, reason: OK}
