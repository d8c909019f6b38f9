// Command baseline is what Operule is measured against: the Lemming and App operators, written by hand on
// controller-runtime and tuned for speed.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const managedBy = "app.kubernetes.io/managed-by"

var (
	// A status write must not cause another reconcile.
	onEdit = builder.WithPredicates(predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))
	// Nor must the creation of a child. After a restart, every parent is reconciled anyway.
	afterCreation = builder.WithPredicates(predicate.Funcs{CreateFunc: never})
)

func never(event.CreateEvent) bool { return false }

func main() {
	operator := flag.String("operator", "", "lemming or app")
	listen := flag.String("listen", "0", "the address of /metrics")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(*operator, *listen); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(operator, listen string) error {
	var parent client.Object
	var start func(ctrl.Manager) error
	switch operator {
	case "lemming":
		parent, start = &Lemming{}, startLemmings
	case "app":
		parent, start = &App{}, startApps
	default:
		return fmt.Errorf("no operator %q", operator)
	}
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme:     newScheme(),
		Metrics:    server.Options{BindAddress: listen},
		Controller: config.Controller{MaxConcurrentReconciles: 16},
		Cache: cache.Options{
			DefaultLabelSelector:         labels.SelectorFromSet(labels.Set{managedBy: "baseline"}),
			ByObject:                     map[client.Object]cache.ByObject{parent: {Label: labels.Everything()}},
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: ptr.To(true),
		},
	})
	if err != nil {
		return err
	}
	if err := start(manager); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func childMeta(parent client.Object, name string, own map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: parent.GetNamespace(),
		Name:      name,
		Labels:    labels.Merge(own, labels.Set{managedBy: "baseline"}),
	}
}

// getOrCreate reads the cached object into live, or else creates want. It reports whether live was there.
func getOrCreate(ctx context.Context, c client.Client, parent, want, live client.Object) (bool, error) {
	err := c.Get(ctx, client.ObjectKeyFromObject(want), live)
	if !apierrors.IsNotFound(err) {
		return err == nil, err
	}
	if err := ctrl.SetControllerReference(parent, want, c.Scheme()); err != nil {
		return false, err
	}
	return false, client.IgnoreAlreadyExists(c.Create(ctx, want))
}

// ignoreConflict drops the refusal of a status that was worked out from a stale parent. That is either our own last
// status, or an edit, which causes another reconcile.
func ignoreConflict(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// copyOf is for an object from the cache, which shares its maps and slices.
func copyOf[T runtime.Object](cached T) T {
	return cached.DeepCopyObject().(T)
}

func sameContainers(want, live []corev1.Container) bool {
	return len(want) == len(live) && semantic.DeepDerivative(want, live)
}
