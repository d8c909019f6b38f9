#!/usr/bin/env bash
# A control plane, containerd and a kubelet. Their files are in /run/node, which is the working folder.
: "${here:?}"

# The first address of the Service range. With the API server listening on it, pods need no kube-proxy.
address=10.96.0.1

# Namespaces do not separate cgroups or most sysctls, so those become read-only.
shield_the_machine() {
  local target setting
  while read -r target; do
    mount --options remount,bind,ro "$target"
  done < <(findmnt --list --noheadings --output TARGET --submounts /sys/fs/cgroup)
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount --options remount,bind,ro /proc/sys

  # The kubelet does not start unless it reads these values.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    install -D /dev/stdin "sysctl/${setting%=*}" <<<"${setting#*=}"
    mount --bind "sysctl/${setting%=*}" "/proc/sys/${setting%=*}"
  done

  for target in /run /var/lib /var/log; do
    mkdir -p "private$target"
    mount --bind "private$target" "$target"
  done
  mkdir /run/node
  mount --bind . /run/node
  cd /run/node || exit
  # The kubelet's volumes must reach the containers. The link to the machine's mounts is already cut.
  mount --make-rshared /
}

serve() {
  "$@" >"logs/$1" 2>&1 &
}

start_cluster() {
  mkdir logs
  cp --recursive "$here"/config/* "$here/rules" .
  busybox hostname node
  busybox ip link set lo up
  busybox ip address add "$address/32" dev lo

  "$here/../../scripts/build-image" --binary bin/operule --helm bin/helm operule.tar >logs/build-image 2>&1 &
  local builder=$!
  serve containerd --config containerd.toml
  start_control_plane
  start_greeter
  build_busybox_image
  await "containerd has the workloads' image" import_image busybox.tar
  serve kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address"
  wait "$builder" || { cat logs/build-image && exit 1; }
  await "containerd has Operule's image" import_image operule.tar
  await "the node is ready" kubectl wait node/node --for condition=Ready
}

start_control_plane() {
  openssl genrsa -out accounts.key 2048
  local token
  token=$(openssl rand -hex 20)
  echo "$token,admin,admin,system:masters" >tokens.csv
  serve etcd --data-dir etcd --unsafe-no-fsync
  serve kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir pki \
    --bind-address "$address" --advertise-address "$address" --secure-port 443 --service-cluster-ip-range 10.96.0.0/24 \
    --authorization-mode RBAC --token-auth-file tokens.csv --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key

  export KUBECONFIG=/run/node/kubeconfig
  {
    kubectl config set-cluster node --server "https://$address" --certificate-authority pki/apiserver.crt
    kubectl config set-credentials admin --token "$token"
    kubectl config set-context node --cluster node --user admin
    kubectl config use-context node
  } >/dev/null
  await "the API server is ready" kubectl get --raw /readyz

  local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
  serve kube-scheduler "${client[@]}"
  serve kube-controller-manager "${client[@]}" --root-ca-file pki/apiserver.crt
}

# A name server and a web server, for the rule's `http` input.
start_greeter() {
  install -D /dev/stdin www/greeting.json <<<'"hello"'
  serve busybox httpd -f -p "$address:8000" -h www
  serve coredns -conf Corefile
}

# It serves as the pods' sandbox too. The archive is in the form that `docker save` writes.
build_busybox_image() {
  local program layer
  install -D "$(command -v busybox)" busybox/root/bin/busybox
  for program in sh sleep; do
    ln -s busybox "busybox/root/bin/$program"
  done
  tar --create --file busybox/layer.tar --directory busybox/root .
  layer=$(sha256sum busybox/layer.tar)
  cat >busybox/config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${layer%% *}"]}}
END
  echo '[{"RepoTags": ["localhost/busybox:1"], "Config": "config.json", "Layers": ["layer.tar"]}]' >busybox/manifest.json
  tar --create --file busybox.tar --directory busybox manifest.json config.json layer.tar
}

import_image() {
  ctr --namespace k8s.io images import "$1"
}
