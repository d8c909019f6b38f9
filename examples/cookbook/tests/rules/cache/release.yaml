name: a cache is ready with its server, and a restart changes neither that nor its password
steps:
  - apply: examples/cache
    present: [Secret/sessions-generated, Secret/sessions, Service/sessions]
  - makeReady: Deployment/sessions
    expect:
      Cache/sessions: {status: {conditions: {Ready: {status: "True"}}}}
  - restart: true
    writes: none
  - delete: Service/sessions
    replaced: Service/sessions
    writes: [create Service/sessions, update Cache/sessions]
