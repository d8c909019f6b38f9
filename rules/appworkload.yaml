# Korifi's statefulset-runner. See docs/appworkload.md.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: appworkload}
parent: {apiVersion: korifi.cloudfoundry.org/v1alpha1, kind: AppWorkload}
when: spec.runnerName == params.runnerName
finalizer: "{{ 'appWorkload.korifi.cloudfoundry.org' if params.profile == 'current' }}"

params:
  profile:
    description: "Which Korifi to serve: March 2023's or today's."
    enum: ["2023", current]
    default: current
  runnerName:
    description: Only workloads with this spec.runnerName are run.
    default: statefulset-runner

let:
  current: "{{ params.profile == 'current' }}"
  name: "{{ render('appworkload/name.j2') | trim }}"
  # In 2023 each version of an app had a StatefulSet of its own. Today one StatefulSet rolls from version to version.
  selector:
    korifi.cloudfoundry.org/guid: "{{ spec.GUID }}"
    korifi.cloudfoundry.org/version: "{{ spec.version if not current }}"

  runningPods: "{{ inputs.sets | map(attribute='status.replicas', default=0) | sum }}"
  # While there is a problem, the status keeps what it last knew.
  readyPods: "{{ status.actualInstances if problem else children.app.status.readyReplicas or 0 }}"
  # While the workload is being deleted, every pod counts, ready or not.
  actualInstances: "{{ runningPods if deleting else readyPods }}"
  instancesStatus: "{{ status.instancesStatus if deleting or problem else render('appworkload/instances.yaml.j2') }}"

inputs:
  # This workload's StatefulSets and budgets under any name, those of the original runner included.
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
    when: current
    selector:
      korifi.cloudfoundry.org/guid: "{{ spec.GUID }}"
      korifi.cloudfoundry.org/appworkload-guid: "{{ meta.name }}"

children:
  app:
    apiVersion: apps/v1
    kind: StatefulSet
    name: "{{ name }}"
    template: appworkload/statefulset.yaml.j2
    # Deleting a workload must not take a stranger's StatefulSet with it, so then the label has to match too.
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
  actualInstances: "{{ actualInstances | optional if current }}"
  instancesStatus: "{{ instancesStatus | optional if current }}"

conditions:
  # As in the original, Ready means that the objects are written, whether or not any pod is ready.
  Ready:
    - when: deleting
      status: false
      reason: StillRunning
      message: "{{ runningPods }} instances still running"
    - when: problem
      status: false
      reason: Unknown
      message: "{{ problem }}"
    - status: true
      message: Ready
---
# Tells Korifi that this runner can do rolling deploys.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: runnerinfo}
parent: {apiVersion: korifi.cloudfoundry.org/v1alpha1, kind: RunnerInfo}
when: meta.name == params.runnerName and not deleting

params:
  runnerName:
    description: Only RunnerInfos of this name are answered.
    default: statefulset-runner

status:
  observedGeneration: "{{ meta.generation }}"
  capabilities: {rollingDeploy: true}

conditions:
  Ready:
    - status: true
      message: Ready
