# Something outside the cluster: one Job makes it, and another removes it before its parent goes.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: bucket}
parent:
  apiVersion: example.com/v1
  kind: Bucket
  schema:
    spec:
      credentials: string | required=true description="A Secret with the AWS_* environment variables"
      podAnnotations: map[string]string
    status:
      url: string
let:
  # A namespace has no dot in its name, so no two Buckets share a URL.
  url: s3://{{ meta.namespace }}.{{ meta.name }}
children:
  make:
    apiVersion: batch/v1
    kind: Job
    name: "{{ (meta.name ~ '-make') | dns_label }}"
    createWhen: not status.url
    update: never
    inline: |
      {{ render("bucket/job.yaml.j2", args=["s3", "mb", url]) }}
  remove:
    apiVersion: batch/v1
    kind: Job
    name: "{{ (meta.name ~ '-remove') | dns_label }}"
    cleanup: {timeout: 5m}
    when: status.url # Never empty a bucket that someone else made.
    inline: |
      {{ render("bucket/job.yaml.j2", args=["s3", "rb", "--force", url]) }}
status:
  # Once set it stays, so it still tells that the bucket was made when the Job is gone.
  url: "{{ url if status.url or children.make.status.succeeded else omit }}"
