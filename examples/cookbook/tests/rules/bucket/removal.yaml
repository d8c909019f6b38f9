name: deletion waits for the clean-up Job
steps:
  - apply: examples/bucket
  - makeReady: Job/uploads-make
    absent: Job/uploads-remove
  - delete: Bucket/uploads
    present: Bucket/uploads
    expect:
      Job/uploads-remove:
        spec: {template: {spec: {containers: [{args: [s3, rb, --force, "s3://default.uploads"]}]}}}
  - makeReady: Job/uploads-remove
    absent: [Bucket/uploads, Job/uploads-make, Job/uploads-remove]
---
name: a clean-up that hangs is given up after five minutes
steps:
  - apply: examples/bucket
  - makeReady: Job/uploads-make
  - delete: Bucket/uploads
  - advance: 4m
    present: Bucket/uploads
  - advance: 1m
    absent: Bucket/uploads
---
name: a bucket that was never made is not removed
steps:
  - apply: examples/bucket
  - delete: Bucket/uploads
    absent: [Bucket/uploads, Job/uploads-remove]
