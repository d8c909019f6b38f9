#!/usr/bin/env bash
# What only a real kubelet can show. Each check goes on from where the one before it ended.

operator=(--namespace operule-system)

# As the manual does it, with the name that scripts/build-image gives by default.
deploy() {
  local version
  version=$(operule --version)
  operule manifests --image "operule:${version##* }" "$@" | kubectl apply --server-side --force-conflicts -f - >/dev/null
}

# The arguments are a JSONPath and what to get.
field() {
  kubectl get --output "jsonpath=$1" "${@:2}"
}

# Whether a command's output matches a regular expression.
prints() {
  local output
  output=$("${@:2}") || return
  echo "expected $1, and got: $output"
  [[ $output =~ $1 ]]
}

operator_pods() {
  field '{range .items[*]}{.metadata.uid}:{..restartCount} {end}' "${operator[@]}" pods
}

leader() {
  field '{.spec.holderIdentity}' "${operator[@]}" lease/operule-leader
}

# Whether there are two operators, each with this user, no capabilities, a seccomp filter and a read-only root.
are_confined_as() {
  local processes process
  read -ra processes < <(busybox pidof /usr/local/bin/operule)
  ((${#processes[@]} == 2)) || return
  for process in "${processes[@]}"; do
    prints "Uid:(\s+$1){4}.*CapEff:\s+0{16}.*CapBnd:\s+0{16}.*NoNewPrivs:\s+1.*Seccomp:\s+2" cat "/proc/$process/status" || return
    prints '^ro,' findmnt --task "$process" --noheadings --output VFS-OPTIONS --mountpoint / || return
  done
}

has_passed_probes() {
  local probe
  for probe in Startup Readiness Liveness; do
    prints "prober_probe_total\{container=\"operule\"[^}]*probe_type=\"$probe\",result=\"successful\"" \
      kubectl get --raw /api/v1/nodes/node/proxy/metrics/probes || return
  done
}

# Whether the shop has one pod, which printed this, and is ready.
shop_says() {
  prints "^$2\$" kubectl logs --selector "shop=$1" || return
  prints '^True$' field '{.status.conditions[?(@.type=="Ready")].status}' "shop/$1"
}

check_the_pods() {
  deploy
  await "both replicas are ready" prints '^2$' field '{.status.readyReplicas}' "${operator[@]}" deployment/operule
  await "they run unprivileged, as the image's user" are_confined_as 65532
  await "the kubelet's three probes pass" has_passed_probes
}

check_a_parent() {
  await "the cluster takes two shops" kubectl apply -f shops.yaml
  await "a parent's pod starts, and prints what the operator polled by name" shop_says canary 'hello one'
  await "so does the other's" shop_says main 'hello one'
}

check_a_reload() {
  local before
  before=$(operator_pods)
  deploy --set shop.edition=two
  await "an edited ConfigMap reloads" shop_says canary 'hello two'
  await "the other shop follows" shop_says main 'hello two'
  await "no operator restarted for that" prints "^$before\$" operator_pods
}

has_other_leader() {
  prints '^operule-' leader && ! prints "^$1" leader
}

check_a_new_leader() {
  local holder
  await "one replica leads" prints '^operule-' leader
  holder=$(leader)
  kubectl delete "${operator[@]}" pod "${holder%_*}" >/dev/null
  await "leadership passes on" has_other_leader "${holder%_*}"
  kubectl delete deployment main --cascade=foreground >/dev/null
  await "the new leader makes a deleted child again" shop_says main 'hello two'
}

main_shop() {
  field '{range .items[*]}{.metadata.uid}:{.metadata.generation} {end}' deployments,pods --selector shop=main
}

check_a_bad_rollout() {
  local before
  before=$(main_shop)
  cat rollout.yaml >>rules/shop.yaml
  deploy --set shop.edition=two --set shop.image=localhost/absent:1
  await "the canary cannot pull its new image" \
    prints 'ErrImagePull|ImagePullBackOff' field '{..waiting.reason}' pods --selector shop=canary
  await "the rollout halts there" prints '"state": ?"failed"' rollout_record
  await "the other shop is untouched" prints "^$before\$" main_shop
  await "the undo is accepted" operule rollout undo shop
  await "the rollout is undone" prints '"state": ?"undone"' rollout_record
  await "the canary has its old image alone" \
    prints '^localhost/busybox:1$' field '{.items[*].spec.containers[0].image}' pods --selector shop=canary
  await "it is ready again" shop_says canary 'hello two'
  await "the other shop is still untouched" prints "^$before\$" main_shop
}

rollout_record() {
  field '{.data.shop}' "${operator[@]}" configmap/operule-rollouts
}

# OpenShift gives each namespace's pods a user that no image knows.
check_an_assigned_user() {
  local user=1000650000
  kubectl patch "${operator[@]}" deployment/operule \
    --patch "{\"spec\": {\"template\": {\"spec\": {\"securityContext\": {\"runAsUser\": $user}}}}}" >/dev/null
  await "new replicas run as a user that the cluster assigns" are_confined_as "$user"
  kubectl delete deployment canary --cascade=foreground >/dev/null
  await "they keep the undone revision from the canary" shop_says canary 'hello two'
}

# The argument is the cookbook's folder.
check_a_chart() {
  cp "$1/rules/cache.yaml" rules
  cp --recursive "$1/charts" .
  deploy --set shop.edition=two --set shop.image=localhost/absent:1
  await "the cluster takes a Cache" kubectl apply -f "$1/examples/cache"
  await "Helm renders its chart in the confined pod" kubectl get service/sessions secret/sessions
}
