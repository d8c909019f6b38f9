# Korifi's statefulset-runner. See docs/appworkload.md.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: appworkload}
parent: {apiVersion: korifi.cloudfoundry.org/v1alpha1, kind: AppWorkload}
when: spec.runnerName == params.runnerName
finalizer: "{{ 'appWorkload.korifi.cloudfoundry.org' if params.profile == 'current' }}"

params:
  profile: {default: current, enum: ["2023", current], description: "Which Korifi to serve: March 2023's or today's."}
  runnerName: {default: statefulset-runner, description: Only workloads with this spec.runnerName are run.}

let:
  current: "{{ params.profile == 'current' }}"
  name: "{{ render('appworkload/name.j2') | trim }}"
  selector:
    korifi.cloudfoundry.org/guid: "{{ spec.GUID }}"
    korifi.cloudfoundry.org/version: "{{ spec.version if not current }}"
  running: "{{ inputs.sets | map(attribute='status.replicas', default=0) | sum }}"
  counted: "{{ running if deleting else status.actualInstances if problem else children.app.status.readyReplicas or 0 }}"
  states: "{{ status.instancesStatus if deleting or problem else render('appworkload/instances.yaml.j2') }}"

inputs:
  sets:
    apiVersion: apps/v1
    kind: StatefulSet
    selector: {korifi.cloudfoundry.org/appworkload-guid: "{{ meta.name }}"}
  budgets:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    selector: {korifi.cloudfoundry.org/guid: "{{ spec.GUID }}"}
  pods:
    apiVersion: v1
    kind: Pod
    when: params.profile == 'current'
    selector:
      korifi.cloudfoundry.org/guid: "{{ spec.GUID }}"
      korifi.cloudfoundry.org/appworkload-guid: "{{ meta.name }}"

children:
  app:
    apiVersion: apps/v1
    kind: StatefulSet
    name: "{{ name }}"
    template: appworkload/statefulset.yaml.j2
    adopt: not deleting or live.metadata.labels['korifi.cloudfoundry.org/appworkload-guid'] == meta.name
    supersedes: inputs.sets
    ready: "true" # Nothing waits for the pods.
  budget:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    name: "{{ name }}"
    template: appworkload/budget.yaml.j2
    when: spec.instances > 1
    supersedes: inputs.budgets
    owner: app
    after: [app]

status:
  observedGeneration: "{{ meta.generation if current }}"
  actualInstances: "{{ counted | optional if current }}"
  instancesStatus: "{{ states | optional if current }}"
conditions:
  Ready:
    - {when: deleting, status: false, reason: StillRunning, message: "{{ running }} instances still running"}
    - {when: problem, status: false, reason: Unknown, message: "{{ problem }}"}
    - {status: true, message: Ready}
---
# Tells Korifi that this runner can do rolling deploys.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: runnerinfo}
parent: {apiVersion: korifi.cloudfoundry.org/v1alpha1, kind: RunnerInfo}
when: meta.name == params.runnerName and not deleting
params:
  runnerName: {default: statefulset-runner, description: Only RunnerInfos of this name are answered.}
status:
  observedGeneration: "{{ meta.generation }}"
  capabilities: {rollingDeploy: true}
conditions:
  Ready: [{status: true, message: Ready}]
