name: a new image reaches the canary first, and the others after its soak
steps:
  - apply: examples/shop/shops.yaml
  - makeReady: [Pod/amsterdam, Pod/berlin, Pod/dublin, Pod/lisbon, Pod/paris]
  - restart: {shop: {image: "shop:2"}}
    replaced: Pod/amsterdam
    same: [Pod/berlin, Pod/dublin, Pod/lisbon, Pod/paris]
  - makeReady: Pod/amsterdam
    same: Pod/berlin
  - advance: 5s
    replaced: Pod/berlin
    same: [Pod/dublin, Pod/lisbon, Pod/paris]
  # Berlin misses its deadline, so nothing else is moved, even once it has recovered.
  - advance: 2m
  - makeReady: Pod/berlin
    same: [Pod/dublin, Pod/lisbon, Pod/paris]
