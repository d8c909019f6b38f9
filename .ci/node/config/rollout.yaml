# Added to the rule together with the bad image, so that no good change has to meet this deadline.
rollout:
  steps:
    - selector: {ring: canary}
  deadline: 10s
