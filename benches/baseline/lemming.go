package main

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type lemmings struct{ client.Client }

func startLemmings(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).
		For(&Lemming{}, onEdit).
		Owns(&corev1.Secret{}, afterCreation).
		Owns(&corev1.Pod{}, afterCreation).
		Owns(&corev1.Service{}, afterCreation).
		Complete(lemmings{manager.GetClient()})
}

func (r lemmings) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	device := &Lemming{}
	if err := r.Get(ctx, request.NamespacedName, device); err != nil || device.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.secret(ctx, device); err != nil {
		return ctrl.Result{}, err
	}
	pod, err := r.pod(ctx, device)
	if err == nil {
		err = r.service(ctx, device)
	}
	status := LemmingStatus{Phase: "Unknown", Message: "Pod Details: " + pod.Message}
	if pod.Phase == corev1.PodRunning || pod.Phase == corev1.PodFailed {
		status.Phase = string(pod.Phase)
	}
	if err != nil || device.Status == status {
		return ctrl.Result{}, err
	}
	device = copyOf(device)
	device.Status = status
	return ctrl.Result{}, ignoreConflict(r.Status().Update(ctx, device))
}

func (device *Lemming) selector() map[string]string {
	return map[string]string{"app": device.Name, "topo": device.Namespace}
}

func (device *Lemming) hasTLS() bool {
	return device.Spec.TLS != nil && device.Spec.TLS.SelfSigned.CommonName != ""
}

func (r lemmings) secret(ctx context.Context, device *Lemming) error {
	if !device.hasTLS() {
		return nil
	}
	want := &corev1.Secret{ObjectMeta: childMeta(device, device.Name+"-tls", nil), Type: corev1.SecretTypeTLS}
	if r.Get(ctx, client.ObjectKeyFromObject(want), &corev1.Secret{}) == nil {
		return nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(device.Spec.TLS.SelfSigned.CommonName, nil, nil)
	if err == nil {
		want.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
		_, err = getOrCreate(ctx, r, device, want, &corev1.Secret{})
	}
	return err
}

func (r lemmings) pod(ctx context.Context, device *Lemming) (corev1.PodStatus, error) {
	spec := &device.Spec
	main := corev1.Container{
		Name:            "lemming",
		Image:           spec.Image,
		Args:            append(slices.Clone(spec.Args), "--target="+device.Name),
		Env:             spec.Env,
		Resources:       spec.Resources,
		SecurityContext: &corev1.SecurityContext{Privileged: ptr.To(true)},
	}
	if spec.Command != "" {
		main.Command = []string{spec.Command}
	}
	for _, flag := range []string{"--alsologtostderr", "--enable_dataplane"} {
		if !slices.Contains(spec.Args, flag) {
			main.Args = append(main.Args, flag)
		}
	}
	want := &corev1.Pod{ObjectMeta: childMeta(device, device.Name, labels.Merge(device.Labels, device.selector()))}
	if device.hasTLS() {
		main.Args = append(main.Args, "--tls_key_file", "/certs/tls.key", "--tls_cert_file", "/certs/tls.crt")
		main.VolumeMounts = []corev1.VolumeMount{{Name: "tls", MountPath: "/certs", ReadOnly: true}}
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: device.Name + "-tls"}}
		want.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: source}}
	}
	waitFor := []string{strconv.Itoa(spec.InterfaceCount), strconv.Itoa(spec.InitSleep)}
	want.Spec.InitContainers = []corev1.Container{{Name: "init", Image: spec.InitImage, Args: waitFor}}
	want.Spec.Containers = []corev1.Container{main}
	// A create decodes the reply into want, which must not be the cached parent's memory.
	want = copyOf(want)

	live := &corev1.Pod{}
	if found, err := getOrCreate(ctx, r, device, want, live); !found || live.DeletionTimestamp != nil {
		return corev1.PodStatus{}, err
	}
	if sameContainers(want.Spec.Containers, live.Spec.Containers) && sameContainers(want.Spec.InitContainers, live.Spec.InitContainers) {
		return live.Status, nil
	}
	return corev1.PodStatus{}, client.IgnoreNotFound(r.Delete(ctx, live, client.Preconditions{UID: &live.UID}))
}

func (r lemmings) service(ctx context.Context, device *Lemming) error {
	want := &corev1.Service{
		ObjectMeta: childMeta(device, "service-"+device.Name, map[string]string{"name": device.Name}),
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, Selector: device.selector(), AllocateLoadBalancerNodePorts: ptr.To(false),
		},
	}
	for _, name := range slices.Sorted(maps.Keys(device.Spec.Ports)) {
		port := device.Spec.Ports[name]
		want.Spec.Ports = append(want.Spec.Ports, corev1.ServicePort{
			Name: name, Protocol: corev1.ProtocolTCP, Port: port.OuterPort, TargetPort: intstr.FromInt32(port.InnerPort),
		})
	}
	live := &corev1.Service{}
	if len(want.Spec.Ports) == 0 {
		if err := r.Get(ctx, client.ObjectKeyFromObject(want), live); err != nil {
			return client.IgnoreNotFound(err)
		}
		return client.IgnoreNotFound(r.Delete(ctx, live))
	}
	same := func(a, b corev1.ServicePort) bool {
		return a.Name == b.Name && a.Port == b.Port && a.TargetPort == b.TargetPort
	}
	if found, err := getOrCreate(ctx, r, device, want, live); !found || slices.EqualFunc(want.Spec.Ports, live.Spec.Ports, same) {
		return err
	}
	live = copyOf(live)
	live.Spec.Ports = want.Spec.Ports
	return r.Update(ctx, live)
}
