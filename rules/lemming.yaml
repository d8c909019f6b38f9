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

let:
  # `tls: {}` makes no certificate, but mounts one that is there.
  tlsOn: "{{ spec.tls.selfSigned is defined or (spec.tls is defined and children.secret is defined) }}"
  selector:
    app: "{{ meta.name }}"
    topo: "{{ meta.namespace }}"

children:
  secret:
    apiVersion: v1
    kind: Secret
    name: "{{ meta.name }}-tls"
    when: spec.tls is defined
    createWhen: spec.tls.selfSigned is defined
    foreign: use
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
    name: "service-{{ meta.name }}"
    when: spec.ports
    update: never
    inPlace: [$.spec.ports]
    template: lemming/service.yaml.j2

status:
  # KNE gives up the whole topology on Failed, so an error or a Pod on its way out is only Unknown.
  phase: >-
    {{ children.pod.status.phase
       if children.pod.status.phase in ["Running", "Failed"]
         and not children.pod.metadata.deletionTimestamp and not problem
       else "Unknown" }}
  message: "{{ problem or 'Pod Details: ' ~ children.pod.status.message | default('') }}"
