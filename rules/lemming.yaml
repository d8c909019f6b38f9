# A simulated network device of openconfig/lemming. See docs/lemming.md.
apiVersion: operule.dev/v1
kind: Rule
metadata:
  name: lemming
parent:
  apiVersion: lemming.openconfig.net/v1alpha1
  kind: Lemming

params:
  extraArgs:
    default: []
    description: Arguments for every device, sorted in among the default flags.
  allocateNodePorts:
    default: false # A cluster has too few of them for a large topology.
    description: Give new Services node ports, which some load balancers need.

let:
  wasEdited: "{{ meta.generation > 1 }}"
  makesCertificate: "{{ spec.tls.selfSigned is defined }}"
  # `tls: {}` makes no certificate, but mounts one that is there.
  bringsCertificate: "{{ spec.tls is defined and children.secret is defined }}"
  tlsOn: "{{ makesCertificate or bringsCertificate }}"
  selector:
    app: "{{ meta.name }}"
    topo: "{{ meta.namespace }}"

  podPhase: "{{ children.pod.status.phase }}"
  # KNE gives up the whole topology on Failed, so an error or a Pod on its way out is only Unknown.
  phaseIsKnown: "{{ podPhase in ['Running', 'Failed'] and not children.pod.metadata.deletionTimestamp and not problem }}"
  podDetails: "Pod Details: {{ children.pod.status.message | default('') }}"

# What the original made for a part of the spec that was removed while no operator ran. It lacks our marks.
inputs:
  leftoverSecret:
    apiVersion: v1
    kind: Secret
    name: &secretName "{{ meta.name }}-tls"
    when: spec.tls is not defined and wasEdited
  leftoverService:
    apiVersion: v1
    kind: Service
    name: &serviceName "service-{{ meta.name }}"
    when: not spec.ports and wasEdited

children:
  secret:
    apiVersion: v1
    kind: Secret
    name: *secretName
    when: spec.tls is defined
    supersedes: inputs.leftoverSecret
    createWhen: makesCertificate
    foreign: use
    # A new certificate would need a restart, which loses the device's state.
    update: never
    inline: "type: kubernetes.io/tls"
    generate:
      - hook: self-signed-tls
        commonName: "{{ spec.tls.selfSigned.commonName }}"

  pod:
    apiVersion: v1
    kind: Pod
    after: [secret]
    update: recreate
    template: lemming/pod.yaml.j2

  service:
    apiVersion: v1
    kind: Service
    name: *serviceName
    when: spec.ports
    supersedes: inputs.leftoverService
    update: never
    inPlace: [$.spec.ports]
    template: lemming/service.yaml.j2

status:
  phase: "{{ podPhase if phaseIsKnown else 'Unknown' }}"
  message: "{{ problem or podDetails }}"
